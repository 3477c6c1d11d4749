#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/overview.h"
#include "report/style.h"

namespace memvigil {

// What makes the later run fail.
struct DiffGate {
  bool on_new_finding = false;
  std::optional<double> most_peak_rise;  // as a share of the earlier peak
};

struct Diff {
  std::string output;
  std::vector<std::string> failures;  // one sentence for each
};

// Did the fix work? Findings, rates, peaks and sites of two runs, side by side. Without a style it is JSON.
Diff diff_runs(const Overview& before, const Overview& after, const DiffGate& gate,
               const std::optional<Style>& text_style);

}  // namespace memvigil
