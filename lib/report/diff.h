#pragma once

#include <string>

#include "report/overview.h"
#include "report/style.h"

namespace memvigil {

// Did the fix work? Findings, rates, peaks and sites of two runs, side by side.
std::string diff_report(const Overview& before, const Overview& after, const Style& style);

}  // namespace memvigil
