// A library with an operator new of its own, which it relies on for alignment.
#include <cstdint>
#include <cstdlib>

void* operator new(size_t size) { return std::aligned_alloc(4096, size); }
void operator delete(void* block) noexcept { std::free(block); }

extern "C" int misaligned_blocks() {
  int count = 0;
  for (int round = 0; round < 20; ++round)
    count += reinterpret_cast<uintptr_t>(operator new(24)) % 4096 != 0 ? 1 : 0;
  return count;
}
