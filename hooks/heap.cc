// The malloc family. Compiled without exceptions, which is what allows a tail call from each hook.
#include "heap.h"

#include <dlfcn.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/reentry.h"
#include "intake/heap_events.h"
#include "intake/host_limit.h"
#include "intake/py310_exit_workaround.h"
#include "next.h"

namespace memvigil {
namespace {

size_t saturated_product(size_t count, size_t size) {
  size_t product = 0;
  return __builtin_mul_overflow(count, size, &product) ? SIZE_MAX : product;
}

void* checked(void* block, size_t size) {
  if (block != nullptr || size == 0) [[likely]]
    return block;
  if (LoaderReserve::is_open()) return allocate_early(size);
  // A bad alignment gives null too.
  if (errno != EINVAL) after_allocation({size}, nullptr);
  return nullptr;
}

void* checked_malloc(size_t size) { return checked(next.malloc(size), size); }
void* checked_calloc(size_t count, size_t size) {
  return checked(next.calloc(count, size), saturated_product(count, size));
}

void* checked_realloc(void* block, size_t size) {
  void* moved = next.realloc(block, size);
  if (moved == nullptr && size != 0) after_allocation({size}, nullptr);
  return moved;
}

int checked_posix_memalign(void** block, size_t alignment, size_t size) {
  const int error = next.posix_memalign(block, alignment, size);
  if (error == ENOMEM) after_allocation({size}, nullptr);
  return error;
}

// Returns false while the next allocator is still being looked up.
bool update_routes() {
  if (!next_is_ready()) return false;
  const bool check = small_requests_can_fail();
  const auto wanted = check ? checked_malloc : next.malloc;
  if (fast_routes.malloc.load(std::memory_order_relaxed) == wanted) [[likely]]
    return true;
  fast_routes.free = next.free;
  fast_routes.calloc = check ? checked_calloc : next.calloc;
  fast_routes.realloc = check ? checked_realloc : next.realloc;
  fast_routes.posix_memalign = check ? checked_posix_memalign : next.posix_memalign;
  fast_routes.malloc = wanted;
  return true;
}

// The slow path of every function that returns a new block or null.
template <typename Forward>
void* allocate_slowly(size_t size, Forward forward) {
  if (!next_is_ready()) {
    pass_over_sample(size);
    return allocate_early(size);
  }
  const HeapRequest request = before_allocation(size);
  if (request.refused) {
    errno = ENOMEM;
    return nullptr;
  }
  void* block = forward();
  if (block == nullptr && LoaderReserve::is_open()) return allocate_early(size);
  if (block != nullptr || (size != 0 && errno != EINVAL)) after_allocation(request, block);
  update_routes();
  return block;
}

// For the rare functions, which can afford to look at every result.
template <typename Forward>
void* allocate_rarely(size_t size, Forward forward) {
  if (sample_is_due(size)) return allocate_slowly(size, forward);
  return next_is_ready() ? checked(forward(), size) : nullptr;
}

constinit std::atomic<size_t> spared_requests = 0;

void* allocate_if_heap_is_spared(size_t size) {
  void* block = HeapLeftAlone::is_wanted() ? allocate_early(size) : nullptr;
  if (block == nullptr) return nullptr;
  ++spared_requests;
  pass_over_sample(size);
  return block;
}

[[gnu::noinline]] void* calloc_slowly(size_t count, size_t size) {
  if (void* block = allocate_if_heap_is_spared(saturated_product(count, size))) return block;
  const RequestFactors factors(count, size);
  return allocate_slowly(saturated_product(count, size), [=] { return next.calloc(count, size); });
}

[[gnu::noinline]] int posix_memalign_slowly(void** block, size_t alignment, size_t size) {
  if (!next_is_ready()) return ENOMEM;
  const HeapRequest request = before_allocation(size);
  if (request.refused) return ENOMEM;
  const int error = next.posix_memalign(block, alignment, size);
  if (error == ENOMEM || (error == 0 && *block != nullptr))
    after_allocation(request, error == 0 ? *block : nullptr);
  update_routes();
  return error;
}

[[gnu::noinline]] void* realloc_slowly(void* block, size_t size, bool due) {
  if (due && block == nullptr && HeapLeftAlone::is_wanted()) return malloc_slowly(size);
  if (is_early_block(block)) {
    void* moved = due ? malloc_slowly(size) : fast_routes.malloc.load()(size);
    if (moved != nullptr) std::memcpy(moved, block, std::min(size, early_block_size(block)));
    return moved;
  }
  const auto charge = before_resize(block);
  void* moved =
      due ? allocate_slowly(size, [=] { return next.realloc(block, size); }) : checked_realloc(block, size);
  if (charge) after_resize(block, *charge, moved == nullptr && size != 0);
  return moved;
}

[[gnu::always_inline]] inline void* hooked_realloc(void* block, size_t size) {
  if (sample_is_due(size)) [[unlikely]]
    return realloc_slowly(block, size, true);
  if (may_be_sampled(block)) [[unlikely]]
    return realloc_slowly(block, size, false);
  return fast_routes.realloc.load(std::memory_order_relaxed)(block, size);
}

}  // namespace

// A thread's first allocation takes the slow path, which sets the routes. A free may come sooner.
constinit FastRoutes fast_routes{
    +[](size_t size) { return update_routes() ? next.malloc(size) : allocate_early(size); },
    +[](size_t count, size_t size) {
      return update_routes() ? next.calloc(count, size) : allocate_early(count * size);
    },
    +[](void* block, size_t size) {
      return update_routes() ? next.realloc(block, size) : allocate_early(size);
    },
    +[](void** block, size_t alignment, size_t size) {
      return update_routes() ? next.posix_memalign(block, alignment, size) : ENOMEM;
    },
    +[](void* block) {
      if (update_routes()) next.free(block);
    }};

[[gnu::noinline]] void* malloc_slowly(size_t size) noexcept {
  if (void* block = allocate_if_heap_is_spared(size)) return block;
  return allocate_slowly(size, [=] { return next.malloc(size); });
}

[[gnu::noinline]] void free_slowly(void* block) noexcept {
  if (is_early_block(block) || is_spared(block)) return;
  before_free(block);
  fast_routes.free.load(std::memory_order_relaxed)(block);
}

void* hooked_memalign(size_t alignment, size_t size) noexcept {
  return allocate_rarely(size, [=] { return next.memalign(alignment, size); });
}

// Comparing addresses would not do: an executable may stand in for a function with a stub of its own.
bool malloc_reaches_hooks() {
  auto* allocate = reinterpret_cast<void* (*)(size_t)>(dlsym(RTLD_DEFAULT, "malloc"));
  auto* release = reinterpret_cast<void (*)(void*)>(dlsym(RTLD_DEFAULT, "free"));
  const HeapLeftAlone from_reserve;
  const size_t countdown = std::exchange(bytes_until_sample, 0);
  const size_t asked_before = spared_requests;
  release(allocate(1));
  bytes_until_sample = countdown;
  return spared_requests != asked_before;
}

}  // namespace memvigil

using namespace memvigil;  // NOLINT(google-build-using-namespace): the hooks themselves are global

MEMVIGIL_HOOK void* malloc(size_t size) noexcept { return hooked_malloc(size); }
MEMVIGIL_HOOK void free(void* block) noexcept { hooked_free(block); }
MEMVIGIL_HOOK void* realloc(void* block, size_t size) noexcept { return hooked_realloc(block, size); }

MEMVIGIL_HOOK void* calloc(size_t count, size_t size) noexcept {
  if (sample_is_due(saturated_product(count, size))) [[unlikely]]
    return calloc_slowly(count, size);
  return fast_routes.calloc.load(std::memory_order_relaxed)(count, size);
}

// These three go by way of the public symbols: an allocator that comes before memvigil may lack them.
MEMVIGIL_HOOK void* reallocarray(void* block, size_t count, size_t size) noexcept {
  return realloc(block, saturated_product(count, size));
}
MEMVIGIL_HOOK void free_sized(void* block, size_t /*size*/) noexcept { free(block); }
MEMVIGIL_HOOK void free_aligned_sized(void* block, size_t /*alignment*/, size_t /*size*/) noexcept {
  free(block);
}

MEMVIGIL_HOOK int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  if (sample_is_due(size)) [[unlikely]]
    return posix_memalign_slowly(block, alignment, size);
  return fast_routes.posix_memalign.load(std::memory_order_relaxed)(block, alignment, size);
}

MEMVIGIL_HOOK void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return allocate_rarely(size, [=] { return next.aligned_alloc(alignment, size); });
}

MEMVIGIL_HOOK void* memalign(size_t alignment, size_t size) noexcept {
  return hooked_memalign(alignment, size);
}

MEMVIGIL_HOOK void* valloc(size_t size) noexcept {
  return allocate_rarely(size, [=] { return next.valloc(size); });
}

MEMVIGIL_HOOK void* pvalloc(size_t size) noexcept {
  return allocate_rarely(size, [=] { return next.pvalloc(size); });
}
