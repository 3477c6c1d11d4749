#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/options.h"
#include "model/finding.h"
#include "model/observation.h"
#include "model/site.h"

namespace memvigil {

// The class of growth in live bytes, from where they were allocated.
LeakClass class_of_site(const Site& site);

// How much of a line's live blocks a forked child has copied.
struct LinePages {
  LineId line = 0;
  double exclusive = 0;  // bytes shared with no other process
};

struct GrowthCause {
  std::optional<LeakClass> leak_class;
  std::optional<LineId> line;
  double bytes = 0;  // the figure that speaks for it: free within the heap, or yet to come
};

GrowthCause explain_copied_pages(std::span<const LinePages> lines);

// Whether the user's innermost line is importing a module.
bool is_within_import(const Stack& stack);

// Growth that the user has listed, or that is bounded by its nature: imports, and a JVM's own heap.
bool is_expected_growth(const Site& site, const std::vector<IgnoreRule>& rules);

}  // namespace memvigil
