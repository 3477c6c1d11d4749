#pragma once

#include <atomic>
#include <cstddef>

#include "track/heap_samples.h"
#include "track/sampler.h"

// The fast paths that malloc and operator new share.
namespace memvigil {

// Where an unsampled call jumps to. At first these are stubs that look up the next allocator, then that
// allocator itself, and under an rlimit wrappers that notice a failure.
struct FastRoutes {
  std::atomic<void* (*)(size_t)> malloc;
  std::atomic<void* (*)(size_t, size_t)> calloc;
  std::atomic<void* (*)(void*, size_t)> realloc;
  std::atomic<int (*)(void**, size_t, size_t)> posix_memalign;
  std::atomic<void (*)(void*)> free;
};

extern FastRoutes fast_routes __attribute__((visibility("hidden")));

// These take a request that sample_is_due() has picked.
void* malloc_slowly(size_t size) noexcept;
void free_slowly(void* block) noexcept;

[[gnu::always_inline]] inline void* hooked_malloc(size_t size) {
  if (sample_is_due(size)) [[unlikely]]
    return malloc_slowly(size);
  return fast_routes.malloc.load(std::memory_order_relaxed)(size);
}

[[gnu::always_inline]] inline void hooked_free(void* block) {
  if (may_be_sampled(block)) [[unlikely]]
    return free_slowly(block);
  fast_routes.free.load(std::memory_order_relaxed)(block);
}

void* hooked_memalign(size_t alignment, size_t size) noexcept;

// False if another allocator comes first, or memvigil was loaded by dlopen().
bool malloc_reaches_hooks();

}  // namespace memvigil
