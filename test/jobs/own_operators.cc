// Replaces only the basic operator new and delete. The runtime's other forms must still lead to them.
#include <cstdio>
#include <cstdlib>
#include <new>

namespace {

constexpr size_t kHeader = 16;
int live_blocks = 0;

}  // namespace

void* operator new(size_t size) {
  ++live_blocks;
  auto* header = static_cast<char*>(std::malloc(size + kHeader));
  return header + kHeader;
}

void operator delete(void* block) noexcept {
  --live_blocks;
  std::free(static_cast<char*>(block) - kHeader);
}

int main() {
  void* array = operator new[](100);
  void* quiet = operator new(100, std::nothrow);
  std::printf("%d\n", live_blocks);
  operator delete[](array);
  operator delete(quiet, std::nothrow);
  std::printf("%d\n", live_blocks);
}
