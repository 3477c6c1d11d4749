#pragma once

#include <algorithm>
#include <cstdint>

#include "model/process.h"

namespace memvigil {

// A limit, and how much of it is taken by whoever shares it.
struct Budget {
  Limit limit;
  int64_t used = 0;

  int64_t headroom() const { return std::max<int64_t>(limit.bytes - used, 0); }
};

}  // namespace memvigil
