#pragma once

#include <optional>

#include "detect/growth/fit.h"
#include "detect/growth/series.h"

namespace memvigil::growth {

struct Attribution {
  SeriesId series;  // the one that measures it best
  Growth growth;    // there
  std::optional<LineId> line;
};

// Whose the growth over this window is. None if something other than a new leak accounts for it: the luck
// of sampling, the next tooth of a sawtooth, memory that moves, or a leak that is already known.
std::optional<Attribution> attribute(const SeriesTree& tree, const Series& series, Window window,
                                     const Growth& growth);

}  // namespace memvigil::growth
