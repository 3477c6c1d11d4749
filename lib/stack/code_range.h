#pragma once

#include <bit>
#include <cstdint>
#include <span>

namespace memvigil {

struct CodeRange {
  uintptr_t start = 0;
  uintptr_t end = 0;

  bool holds(uintptr_t address) const { return address - start < end - start; }
  bool holds(const void* address) const { return holds(std::bit_cast<uintptr_t>(address)); }
};

// The loaded segment that holds an address. Like find_system_code(), it takes the loader's lock.
CodeRange segment_around(uintptr_t address);

// Where glibc, its loader and memvigil lie.
struct SystemCode {
  CodeRange loader;
  CodeRange libc;
  CodeRange own;
  CodeRange signal_return;  // holds the code that a signal handler returns to
};

void find_system_code();
const SystemCode& system_code();

// Whether the thread with these return addresses may be in the midst of glibc's own work: within the loader,
// or in a signal handler. A trace that says nothing counts as such.
bool interrupts_glibc(std::span<const uintptr_t> frames, const SystemCode& code);

}  // namespace memvigil
