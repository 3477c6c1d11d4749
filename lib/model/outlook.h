#pragma once

#include <cstdint>
#include <optional>

namespace memvigil {

struct Estimate {
  double low = 0;
  double likely = 0;
  double high = 0;

  bool operator==(const Estimate&) const = default;
};

// How far off a limit was at one moment.
struct Outlook {
  int64_t step = 0;
  double seconds = 0;
  int64_t limit_bytes = 0;
  int64_t headroom_bytes = 0;  // at the peak of a step
  std::optional<Estimate> steps_left;
  Estimate seconds_left;

  bool operator==(const Outlook&) const = default;
};

}  // namespace memvigil
