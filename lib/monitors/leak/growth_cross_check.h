#pragma once

#include <cstdint>
#include <map>

#include "detect/leak.h"
#include "probe/proc.h"

namespace memvigil {

// After rebinding, live bytes also rise when new blocks replace older ones, or when frees go unseen. A real
// leak makes the process larger too.
class GrowthCrossCheck {
 public:
  void add(double now, const ProcessMemory& memory);
  // Until its readings cover most of the growth it denies, unless a verdict is needed at once.
  bool denies(const Leak& leak, bool at_once) const;

 private:
  std::map<double, int64_t> sizes_;  // by seconds
  int64_t latest_ = 0;
  double spacing_ = 0.1;
};

}  // namespace memvigil
