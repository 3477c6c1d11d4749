#pragma once

#include <cstdint>

#include "base/files.h"

namespace memvigil {

// Shares of a block's pages, from 0 to 1.
struct PageShares {
  double resident = 0;
  double exclusive = 0;  // resident, and mapped by no other process
};

// Asks the kernel about this process's pages, without touching them.
class PageMap {
 public:
  PageMap();
  // A large block is judged by evenly spaced parts.
  PageShares shares_of(uintptr_t address, int64_t size) const;

 private:
  File file_;
};

}  // namespace memvigil
