// Prints what each allocation function does, in words that must be the same with and without memvigil.
#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <new>

#include "scenarios.h"

namespace {

constexpr int kUntouchedErrno = EDOM;
constexpr std::align_val_t kWide{512};
volatile size_t absurd = size_t{1} << 60;

template <typename Allocate, typename Release>
void show(const char* name, size_t alignment, Allocate allocate, Release release) {
  // Enough calls of enough sizes to take both the fast and the sampled path.
  int right = 0;
  int errno_kept = 0;
  for (int round = 0; round < 400; ++round) {
    const size_t size = size_t{512} << (round % 12);
    errno = kUntouchedErrno;
    void* block = allocate(size);
    right += block != nullptr && reinterpret_cast<uintptr_t>(block) % alignment == 0 &&
                     malloc_usable_size(block) >= size
                 ? 1
                 : 0;
    release(block, size);
    errno_kept += errno == kUntouchedErrno ? 1 : 0;
  }
  errno = 0;
  const char* refusal = "null";
  try {
    if (allocate(absurd) != nullptr) refusal = "a block";
  } catch (const std::bad_alloc&) {
    refusal = "bad_alloc";
  }
  std::printf("%s: %d right, errno kept %d times; absurd gives %s, errno %d\n", name, right, errno_kept,
              refusal, errno);
}

void* by_posix_memalign(size_t size) {
  void* block = nullptr;
  return posix_memalign(&block, 256, size) == 0 ? block : nullptr;
}

void show_malloc_family() {
  const auto release = [](void* block, size_t) { free(block); };
  show("malloc", 16, malloc, release);
  show(
      "calloc", 16, [](size_t size) { return calloc(size / 4, 4); }, release);
  show(
      "realloc", 16, [](size_t size) { return realloc(malloc(100), size); }, release);
  show(
      "reallocarray", 16, [](size_t size) { return reallocarray(nullptr, size / 4, 4); }, release);
  show("posix_memalign", 256, by_posix_memalign, release);
  show(
      "aligned_alloc", 128, [](size_t size) { return aligned_alloc(128, size); }, release);
  show(
      "memalign", 64, [](size_t size) { return memalign(64, size); }, release);
  show("valloc", 4096, valloc, release);
}

void show_operators() {
  using std::nothrow;
  show(
      "new", 16, [](size_t n) { return operator new(n); }, [](void* p, size_t n) { operator delete(p, n); });
  show(
      "new[]", 16, [](size_t n) { return operator new[](n); }, [](void* p, size_t) { operator delete[](p); });
  show(
      "nothrow", 16, [](size_t n) { return operator new(n, nothrow); },
      [](void* p, size_t) { operator delete(p, nothrow); });
  show(
      "aligned", 512, [](size_t n) { return operator new(n, kWide); },
      [](void* p, size_t n) { operator delete(p, n, kWide); });
  show(
      "aligned nothrow[]", 512, [](size_t n) { return operator new[](n, kWide, nothrow); },
      [](void* p, size_t) { operator delete[](p, kWide); });
}

void show_corner_cases() {
  void* block = nullptr;
  std::printf("bad alignment %d\n", posix_memalign(&block, 3, 8 * kMiB));
  std::printf("overflow %p %p\n", calloc(absurd, 1024), reallocarray(nullptr, absurd, 1024));

  free(filled(malloc(4 * kMiB), 4 * kMiB));
  auto* bytes = static_cast<char*>(calloc(4 * kMiB, 1));
  std::printf("zeroes %td\n", std::count(bytes, bytes + 4 * kMiB, 0));
  bytes = static_cast<char*>(realloc(filled(bytes, 4 * kMiB), 16 * kMiB));
  const bool refused = realloc(bytes, absurd) == nullptr;
  std::printf("refused %d, kept %td\n", refused ? 1 : 0,
              refused ? std::count(bytes, bytes + 4 * kMiB, 1) : 0);

  void* pages = filled(mmap(nullptr, kMiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), kMiB);
  bytes = static_cast<char*>(mremap(pages, kMiB, 8 * kMiB, MREMAP_MAYMOVE));
  std::printf("remapped %td\n", std::count(bytes, bytes + 8 * kMiB, 1));
  const int result = munmap(bytes + 1, kMiB);
  std::printf("bad unmap %d, errno %d\n", result, errno);
}

}  // namespace

int main() {
  show_malloc_family();
  show_operators();
  show_corner_cases();
}
