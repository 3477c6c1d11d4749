#pragma once

#include <cstdint>
#include <optional>

#include "model/observation.h"

namespace memvigil {

// The series that a leak shows in.
enum class Signal : uint8_t {
  kLine,      // one line's live bytes
  kDomain,    // a domain's live bytes, less those of lines already known to leak
  kResident,  // the kernel's count
  kCopied,    // the pages that a forked child has copied
  kIdle,      // what a framework's cache on a device keeps unused
};

struct Leak {
  int number = 0;  // stays the same when a leak ends and comes back
  Signal signal = Signal::kLine;
  Domain domain;
  std::optional<LineId> line;  // the one that grew most; none if live bytes do not explain the growth
  bool active = true;
  Moment raised;
  Moment since;
  Moment until;
  int64_t bytes = 0;
  std::optional<double> bytes_per_step;
  double bytes_per_second = 0;
};

}  // namespace memvigil
