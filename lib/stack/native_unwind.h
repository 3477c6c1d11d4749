#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace memvigil {

// Return addresses, innermost first.
struct NativeTrace {
  static constexpr size_t kMaxDepth = 64;

  std::array<uintptr_t, kMaxDepth> addresses;
  size_t depth = 0;

  std::span<const uintptr_t> frames() const { return {addresses.data(), depth}; }
};

// Takes no lock and allocates nothing. Needs unwind tables, but no frame pointers.
void capture_native_trace(NativeTrace& trace);

// The same through libgcc alone: slow, and the reference for the above.
void capture_native_trace_slowly(NativeTrace& trace);

// Of another thread, which sleeps in the kernel with these registers. On aarch64, the innermost frame alone.
void capture_blocked_trace(uintptr_t stack_pointer, uintptr_t address, NativeTrace& trace);

// For when code was unloaded.
void forget_unwind_rules();

}  // namespace memvigil
