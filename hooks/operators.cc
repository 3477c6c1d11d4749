// operator new and delete. Exceptions pass through these frames, so none may have anything to clean up:
// the library's C++ runtime is private, and std::bad_alloc and new_handler must be the job's own.
//
// Each takes the most arguments that any form has, and passes them on. Unused ones are only registers.
#include "operators.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "base/reentry.h"
#include "base/text.h"
#include "device/loader.h"
#include "heap.h"
#include "next.h"
#include "own_exports.h"
#include "standing_aside.h"

namespace memvigil {
namespace {

using NewFunction = void* (*)(size_t, size_t, size_t);
using DeleteFunction = void (*)(void*, size_t, size_t);

// A C++ runtime's operators call malloc, where they are counted, so they are simply forwarded to. Those of
// tcmalloc and jemalloc do not, and a linked program may have none to forward to: then ours call malloc.
enum class OperatorRoute : uint8_t { kUnknown, kForward, kMalloc };

constinit std::atomic<OperatorRoute> operator_route = OperatorRoute::kUnknown;

#define MEMVIGIL_SLOT(name, ...) constinit std::atomic<void*> next##name = nullptr;
MEMVIGIL_NEW_SYMBOLS(MEMVIGIL_SLOT)
MEMVIGIL_DELETE_SYMBOLS(MEMVIGIL_SLOT)
#undef MEMVIGIL_SLOT

bool is_ours(const void* address) {
  Dl_info found{};
  Dl_info own{};
  return dladdr(address, &found) != 0 && dladdr(&operator_route, &own) != 0 &&
         found.dli_fbase == own.dli_fbase;
}

void* find_in_library(const char* library, const char* name, int flags) {
  // The handle stays open, as the function is yet to be called.
  void* handle = dlopen(library, RTLD_LAZY | flags);
  void* function = handle == nullptr ? nullptr : dlsym(handle, name);
  return function == nullptr || is_ours(function) ? nullptr : function;
}

// The operator that the caller would have been bound to, which may lie in a library loaded privately.
void* find_callers_operator(const char* name, const void* caller) {
  const ReentryGuard guard;
  const LoaderReserve reserve;
  void* function = device::find_next(name);
  if (has_unfit_libc()) return function;
  Dl_info library{};
  if (function == nullptr && dladdr(caller, &library) != 0)
    function = find_in_library(library.dli_fname, name, RTLD_NOLOAD);
  if (function == nullptr) function = find_in_library("libc++.so.1", name, RTLD_NOLOAD);
  if (function == nullptr) function = find_in_library("libstdc++.so.6", name, 0);
  dlerror();
  return function;
}

[[gnu::always_inline]] inline void* new_by_malloc(size_t size, size_t alignment, bool aligned) {
  return aligned ? hooked_memalign(alignment, std::max<size_t>(size, 1)) : hooked_malloc(size);
}

struct Operator {
  const char* name;
  std::atomic<void*>& slot;
  bool aligned = false;
  bool throws = false;
};

[[gnu::noinline]] void* new_slowly(const Operator& form, const void* caller, size_t size, size_t second,
                                   size_t third) {
  if (operator_route == OperatorRoute::kUnknown) {
    choose_operator_route();
    if (operator_route == OperatorRoute::kMalloc) {
      if (void* block = new_by_malloc(size, second, form.aligned)) return block;
    }
  }
  void* function = find_callers_operator(form.name, caller);
  if (function == nullptr && form.throws) std::abort();
  if (function == nullptr) return nullptr;
  if (operator_route == OperatorRoute::kForward) form.slot = function;
  return reinterpret_cast<NewFunction>(function)(size, second, third);
}

[[gnu::noinline]] void delete_slowly(const Operator& form, const void* caller, void* block, size_t second,
                                     size_t third) {
  choose_operator_route();
  void* function =
      operator_route == OperatorRoute::kForward ? find_callers_operator(form.name, caller) : nullptr;
  if (function == nullptr) return hooked_free(block);
  form.slot = function;
  reinterpret_cast<DeleteFunction>(function)(block, second, third);
}

}  // namespace

void choose_operator_route() {
  if (operator_route != OperatorRoute::kUnknown || !next_is_ready()) return;
  if (stands_aside()) {
    operator_route = OperatorRoute::kForward;
    return;
  }
  const ReentryGuard guard;
  const void* next_new = device::find_next("_Znwm");
  // A program's own operator new must see what the runtime's other forms pass on to it.
  const bool forward = device::is_loaded_late()
                           ? !is_allocator_code(next_new)
                           : (next_new != nullptr && !is_allocator_code(next_new)) ||
                                 !is_ours(dlsym(RTLD_DEFAULT, "_Znwm")) || !malloc_reaches_hooks();
  // Later lookups would take the loader's lock, at a time when the job expects none to be taken.
#define MEMVIGIL_RESOLVE(name, ...) next##name = device::find_next(#name);
  if (forward && next_new != nullptr) {
    MEMVIGIL_NEW_SYMBOLS(MEMVIGIL_RESOLVE)
    MEMVIGIL_DELETE_SYMBOLS(MEMVIGIL_RESOLVE)
  }
#undef MEMVIGIL_RESOLVE
  dlerror();
  // With no C++ runtime yet, as in Python, each library that is loaded later is best left with the
  // operators that it would have had: they may be its own.
  if (next_new == nullptr)
    withdraw_exports([](std::string_view name) { return starts_with_any(name, {"_Zn", "_Zd"}); });
  operator_route = forward ? OperatorRoute::kForward : OperatorRoute::kMalloc;
}

bool operators_bypass_malloc() { return operator_route == OperatorRoute::kMalloc; }

#define MEMVIGIL_DEFINE_NEW(name, aligned, throws)                                             \
  MEMVIGIL_HOOK void* hook##name(size_t size, size_t second, size_t third) __asm__(#name);     \
  void* hook##name(size_t size, size_t second, size_t third) {                                 \
    if (void* function = next##name.load(std::memory_order_relaxed)) {                         \
      return reinterpret_cast<NewFunction>(function)(size, second, third);                     \
    }                                                                                          \
    if (operator_route.load(std::memory_order_relaxed) == OperatorRoute::kMalloc) [[likely]] { \
      if (void* block = new_by_malloc(size, second, aligned)) [[likely]]                       \
        return block;                                                                          \
    }                                                                                          \
    static constexpr Operator kForm{#name, next##name, aligned, throws};                       \
    return new_slowly(kForm, __builtin_return_address(0), size, second, third);                \
  }
MEMVIGIL_NEW_SYMBOLS(MEMVIGIL_DEFINE_NEW)

#define MEMVIGIL_DEFINE_DELETE(name)                                                                         \
  MEMVIGIL_HOOK void hook##name(void* block, size_t second, size_t third) __asm__(#name);                    \
  void hook##name(void* block, size_t second, size_t third) {                                                \
    if (void* function = next##name.load(std::memory_order_relaxed)) [[likely]] {                            \
      return reinterpret_cast<DeleteFunction>(function)(block, second, third);                               \
    }                                                                                                        \
    if (operator_route.load(std::memory_order_relaxed) == OperatorRoute::kMalloc) return hooked_free(block); \
    static constexpr Operator kForm{#name, next##name};                                                      \
    delete_slowly(kForm, __builtin_return_address(0), block, second, third);                                 \
  }
MEMVIGIL_DELETE_SYMBOLS(MEMVIGIL_DEFINE_DELETE)

}  // namespace memvigil
