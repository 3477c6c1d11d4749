// An allocator of a library's own, which cuts its blocks from large mappings as mimalloc does. Preloaded, it
// also serves PyTorch's CPU tensors, as mimalloc does within the aarch64 wheels.
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <stdexcept>

namespace {

constexpr size_t kArena = size_t{1} << 30;

struct alignas(64) Header {
  Header* next;
  size_t size_class;
};

std::mutex mutex;
std::array<Header*, 64> freed{};
char* unused = nullptr;
size_t unused_bytes = 0;

Header* cut(size_t bytes) {
  if (bytes > unused_bytes) {
    const int reserve = std::getenv("POOL_COMMITS") == nullptr ? MAP_NORESERVE : 0;
    const size_t size = std::max(bytes, kArena);
    void* arena = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | reserve, -1, 0);
    if (arena == MAP_FAILED) throw std::runtime_error("the pool cannot allocate memory");
    unused = static_cast<char*>(arena);
    unused_bytes = size;
  }
  unused_bytes -= bytes;
  return reinterpret_cast<Header*>(unused + unused_bytes);
}

}  // namespace

extern "C" void* pool_allocate(size_t bytes) {
  const std::lock_guard lock(mutex);
  const size_t size_class = std::bit_width(std::max(bytes, sizeof(Header)) - 1);
  Header* header = freed[size_class];
  if (header == nullptr) header = cut(sizeof(Header) + (size_t{1} << size_class));
  freed[size_class] = header->next;
  *header = {nullptr, size_class};
  return header + 1;
}

extern "C" void pool_free(void* block) {
  if (block == nullptr) return;
  const std::lock_guard lock(mutex);
  Header* header = static_cast<Header*>(block) - 1;
  header->next = freed[header->size_class];
  freed[header->size_class] = header;
}

extern "C" void* pool_filled(size_t bytes) { return std::memset(pool_allocate(bytes), 1, bytes); }

namespace c10 {
void* alloc_cpu(size_t bytes) { return bytes == 0 ? nullptr : pool_allocate(bytes); }
void free_cpu(void* block) { pool_free(block); }
}  // namespace c10
