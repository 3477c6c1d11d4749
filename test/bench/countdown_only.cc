// The least that a sampling interposer costs: a countdown in malloc and a filter in free. It takes no sample.
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

namespace {

[[gnu::tls_model("initial-exec")]] __thread size_t countdown = SIZE_MAX;
std::array<volatile uint8_t, 1 << 15> filter;

}  // namespace

extern "C" {
void* __libc_malloc(size_t size);
void __libc_free(void* block);

void* malloc(size_t size) noexcept {
  if (__builtin_sub_overflow(countdown, size, &countdown)) std::abort();
  return __libc_malloc(size);
}

void free(void* block) noexcept {
  if (filter[(std::bit_cast<uintptr_t>(block) >> 7) % filter.size()] != 0) std::abort();
  __libc_free(block);
}
}
