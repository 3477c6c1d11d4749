// The linker's --wrap sends the library's own allocations here, those of its C++ runtime included.
#include <cstring>
#include <new>

#include "base/arena.h"

extern "C" {

void* __wrap_malloc(size_t size) { return memvigil::arena::allocate(size); }
void* __wrap_realloc(void* block, size_t size) { return memvigil::arena::reallocate(block, size); }
void __wrap_free(void* block) { memvigil::arena::release(block); }

void* __wrap_calloc(size_t count, size_t size) {
  size_t bytes = 0;
  void* block = __builtin_mul_overflow(count, size, &bytes) ? nullptr : memvigil::arena::allocate(bytes);
  return block == nullptr ? nullptr : std::memset(block, 0, bytes);
}

void* __wrap__Znwm(size_t size) {
  void* block = memvigil::arena::allocate(size);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

[[gnu::alias("__wrap__Znwm")]] void* __wrap__Znam(size_t size);
[[gnu::alias("__wrap_malloc")]] void* __wrap__ZnwmRKSt9nothrow_t(size_t size);
[[gnu::alias("__wrap_malloc")]] void* __wrap__ZnamRKSt9nothrow_t(size_t size);
[[gnu::alias("__wrap_free")]] void __wrap__ZdlPv(void* block);
[[gnu::alias("__wrap_free")]] void __wrap__ZdaPv(void* block);
[[gnu::alias("__wrap_free")]] void __wrap__ZdlPvm(void* block);
[[gnu::alias("__wrap_free")]] void __wrap__ZdaPvm(void* block);
}
