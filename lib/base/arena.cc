#include "base/arena.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>

#include "base/sync.h"

namespace memvigil::arena {
namespace {

struct alignas(16) Block {
  size_t capacity;  // this header included
  Block* next_free;
};

constexpr size_t kLargestPooled = size_t{64} << 10;
constexpr size_t kChunk = size_t{1} << 20;
constexpr size_t kOwnMapping = 1;  // set in `capacity`

// Address space taken in advance, so that a job that has exhausted its own can still be reported on.
alignas(16) std::array<char, 3 * kChunk> reserve;
// Its first part is used first, which spares a small process every system call.
constexpr size_t kFirstUsed = kChunk + kChunk / 4;

constinit Mutex mutex;
constinit std::array<Block*, 256> free_lists{};
constinit std::atomic<size_t> reserve_used = 0;
constinit char* chunk_next = nullptr;
constinit size_t chunk_left = 0;

// Four size classes for each power of two.
size_t round_to_class(size_t size) {
  const size_t step = std::max<size_t>(std::bit_floor(size) / 4, 16);
  return (size + step - 1) / step * step;
}

Block*& free_list_of(size_t capacity) {
  const size_t power = std::bit_width(capacity) - 1;
  return free_lists[power * 4 + ((capacity >> (power - 2)) & 3)];
}

// Each mapping begins with its size and this, by which a search of all memory knows it.
uintptr_t mark_of(uintptr_t mapping) { return mapping ^ 0x9e3779b97f4a7c15; }

char* map_pages(size_t size) {
  void* pages = map_unhooked(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  *static_cast<Block*>(pages) = {size, std::bit_cast<Block*>(mark_of(std::bit_cast<uintptr_t>(pages)))};
  return static_cast<char*>(pages);
}

char* take_reserve(size_t size) {
  if (size > reserve.size() - reserve_used) return nullptr;
  reserve_used += size;
  return &reserve[reserve_used - size];
}

char* carve(size_t capacity) {
  if (reserve_used + capacity <= kFirstUsed) return take_reserve(capacity);
  if (capacity > chunk_left) {
    char* chunk = capacity < kChunk ? map_pages(kChunk) : nullptr;
    if (chunk == nullptr) return take_reserve(capacity);
    chunk_next = chunk + sizeof(Block);
    chunk_left = kChunk - sizeof(Block);
  }
  chunk_left -= capacity;
  chunk_next += capacity;
  return chunk_next - capacity;
}

void* hand_out(void* memory, size_t capacity) {
  if (memory == nullptr) return nullptr;
  auto* block = static_cast<Block*>(memory);
  block->capacity = capacity;
  return block + 1;
}

constexpr double kLockPatience = 10;

}  // namespace

void* allocate(size_t size) noexcept {
  if (size > SIZE_MAX / 4) return nullptr;
  const size_t capacity = round_to_class(size + sizeof(Block));
  if (capacity > kLargestPooled && reserve_used + capacity > kFirstUsed) {
    if (char* pages = map_pages(capacity)) return hand_out(pages, capacity | kOwnMapping);
  }
  if (!mutex.try_lock_for(kLockPatience)) return nullptr;
  Block*& head = free_list_of(capacity);
  void* memory = head;
  if (head != nullptr) {
    head = head->next_free;
  } else {
    memory = carve(capacity);
  }
  mutex.unlock();
  return hand_out(memory, capacity);
}

void release(void* block) noexcept {
  if (block == nullptr) return;
  Block* header = static_cast<Block*>(block) - 1;
  if ((header->capacity & kOwnMapping) != 0) {
    unmap_unhooked(header, header->capacity - kOwnMapping);
  } else if (mutex.try_lock_for(kLockPatience)) {
    Block*& head = free_list_of(header->capacity);
    header->next_free = head;
    head = header;
    mutex.unlock();
  }
}

void* reallocate(void* block, size_t size) noexcept {
  void* moved = allocate(size);
  if (moved == nullptr || block == nullptr) return moved;
  const size_t held = ((static_cast<Block*>(block) - 1)->capacity & ~kOwnMapping) - sizeof(Block);
  std::memcpy(moved, block, std::min(held, size));
  release(block);
  return moved;
}

size_t size_of_own_mapping(uintptr_t address, uint64_t first_word, uint64_t second_word) noexcept {
  return second_word == mark_of(address) ? first_word & ~kOwnMapping : 0;
}

void reset_after_fork() noexcept {
  if (!mutex.reset_after_fork()) return;
  free_lists.fill(nullptr);
  chunk_left = 0;
}

void* map_unhooked(void* address, size_t size, int protection, int flags, int descriptor,
                   long offset) noexcept {
  return std::bit_cast<void*>(syscall(SYS_mmap, address, size, protection, flags, descriptor, offset));
}

int unmap_unhooked(void* address, size_t size) noexcept {
  return static_cast<int>(syscall(SYS_munmap, address, size));
}

}  // namespace memvigil::arena
