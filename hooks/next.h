#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <cstdio>

#include "host_symbols.h"

#define MEMVIGIL_HOOK extern "C" __attribute__((visibility("default")))

namespace memvigil {

// The definitions that the job would have used without memvigil.
struct NextFunctions {
#define MEMVIGIL_DECLARE(name, result, ...) result (*name)(__VA_ARGS__);
  MEMVIGIL_HOST_SYMBOLS(MEMVIGIL_DECLARE)
#undef MEMVIGIL_DECLARE
};

extern NextFunctions next __attribute__((visibility("hidden")));

// Looks them up at the first call of any hook, which may come before any constructor has run.
// False while this thread is in the midst of that: dlsym() may itself allocate.
bool next_is_ready();
// For functions that dlsym() does not call.
inline const NextFunctions& ready_next() { return next_is_ready(), next; }

// Memory for such calls, zeroed and never reused. Frees of it always take the slow path.
void* allocate_early(size_t size);
bool is_early_block(const void* block);
size_t early_block_size(const void* block);

// While one exists, a request of this thread's that fails is served from the same memory.
class LoaderReserve {
 public:
  LoaderReserve();
  LoaderReserve(const LoaderReserve&) = delete;
  LoaderReserve& operator=(const LoaderReserve&) = delete;
  ~LoaderReserve();
  static bool is_open();
};

// An allocator's own mappings are counted as the blocks that it makes of them.
bool is_allocator_code(const void* address);
bool is_interpreter_code(const void* address);

}  // namespace memvigil
