#include "holders/heap_blocks.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "stack/python_frames.h"
#include "stack/python_layout.h"

namespace memvigil {
namespace {

// A chunk begins with the last word of the one before, and then has its size.
constexpr uintptr_t kChunkHeader = 16, kSmallestChunk = 32;
constexpr uint64_t kPreviousInUse = 1, kIsMapped = 2, kChunkFlags = 7;

// A thread's heap begins with its own header, and its first one with the arena too.
uintptr_t first_chunk_of(const OwnMemory& memory, AddressRange heap) {
  constexpr uintptr_t kHeapAlignment = 64 << 20, kArenaBytes = 2200;
  std::array<uint64_t, 6> head{};
  if (heap.start % kHeapAlignment != 0 || !memory.read(heap.start, head)) return heap.start;
  if (heap.holds(head[0])) return (head[0] + kArenaBytes + 15) & ~uintptr_t{15};
  return heap.start + (head[4] == static_cast<uint64_t>(getpagesize()) ? 48 : 32);
}

struct SmallPool {
  AddressRange range;
  int64_t block_bytes = 0;
  uintptr_t end_of_used = 0;
  uintptr_t first_free = 0;
};

constexpr int64_t kPoolHeader = 48;

std::optional<SmallPool> pool_around(const OwnMemory& memory, uintptr_t address) {
  constexpr uint64_t kSizeClasses = 32;
  if (python_interpreter_address() == 0) return std::nullopt;
  for (const int64_t bytes : {16384, 4096}) {
    const uintptr_t start = address & -bytes;
    std::array<uint64_t, 6> head{};
    if (!memory.read(start, head) || head[4] >> 32 >= kSizeClasses) continue;
    const auto block_bytes = static_cast<int64_t>((head[4] >> 32) + 1) * 16;
    const auto used = static_cast<uint32_t>(head[5]);
    if (static_cast<int64_t>(head[5] >> 32) != bytes - block_bytes || used > bytes) continue;
    const bool is_empty = static_cast<uint32_t>(head[0]) == 0;
    return SmallPool{{start, bytes}, block_bytes, start + (is_empty ? 0 : used), head[1]};
  }
  return std::nullopt;
}

std::vector<AddressRange> live_blocks_of(const OwnMemory& memory, const SmallPool& pool) {
  const uintptr_t start = pool.range.start;
  std::vector<uint64_t> words((pool.end_of_used - start) / sizeof(uint64_t));
  std::vector<AddressRange> blocks;
  if (words.empty() || !memory.read(start, words)) return blocks;
  // Each free block begins with the address of the next.
  std::vector<bool> is_free(words.size());
  for (size_t at = (pool.first_free - start) / 8; at < words.size() && !is_free[at];
       at = (words[at] - start) / 8)
    is_free[at] = true;
  for (uintptr_t block = start + kPoolHeader; block + pool.block_bytes <= pool.end_of_used;
       block += pool.block_bytes) {
    if (!is_free[(block - start) / 8]) blocks.push_back({block, pool.block_bytes});
  }
  return blocks;
}

std::optional<uint64_t> flags_of_class(const OwnMemory& memory, uintptr_t type) {
  constexpr uint64_t kIsClass = 1U << 31;
  constexpr size_t kFlags = 16 + python_offset::kTypeFlags;
  const auto metaclass = type % 8 == 0 ? memory.word_at(type + 8) : std::nullopt;
  const bool is_class = metaclass && (memory.word_at(*metaclass + kFlags).value_or(0) & kIsClass) != 0;
  return is_class ? memory.word_at(type + kFlags) : std::nullopt;
}

// Of its objects, unless they have items.
std::optional<uint64_t> fixed_size_of_class(const OwnMemory& memory, uintptr_t type) {
  std::array<uint64_t, 2> fixed_and_item{};
  if (!memory.read(type + 16 + python_offset::kTypeBasicSize, fixed_and_item) || fixed_and_item[1] != 0)
    return std::nullopt;
  return fixed_and_item[0];
}

// Python keeps dead tuples, lists, dicts and small tables of keys for reuse, with their old pointers in them.
bool is_on_python_free_list(const OwnMemory& memory, std::span<const uint64_t> head) {
  constexpr uint64_t kIsListTupleOrDict = 1U << 25 | 1U << 26 | 1U << 29;
  constexpr uint64_t kSmallestTableOfNames = 0x010303;  // its kind, and the logarithms of its two sizes
  if (head.size() < 4) return false;
  if (head[0] == 0 && (head[1] & 0xffffff) == kSmallestTableOfNames) return true;
  return head[2] == 0 && (flags_of_class(memory, head[3]).value_or(0) & kIsListTupleOrDict) != 0;
}

}  // namespace

ChunkWalk::ChunkWalk(const OwnMemory& memory, AddressRange mapping, bool is_heap)
    : memory_(memory),
      mapping_(mapping),
      is_heap_(is_heap),
      next_(is_heap ? first_chunk_of(memory, mapping) : mapping.start) {}

void ChunkWalk::enter(uintptr_t start, std::span<const uint64_t> words) {
  start_ = start;
  words_ = words;
}

// 0 unless a chunk's header can be there.
uintptr_t ChunkWalk::end_of_chunk_at(uintptr_t chunk) const {
  const uint64_t head = word(chunk + 8);
  const uint64_t size = head & ~kChunkFlags;
  const uint64_t left = mapping_.start + mapping_.size - chunk;
  const auto is_page_end = [&] { return (chunk + size) % getpagesize() == 0; };
  if (size < kSmallestChunk || size % 16 != 0) return 0;
  if (!is_heap_)
    return word(chunk) == 0 && (head & kChunkFlags) == kIsMapped && size <= left && is_page_end()
               ? chunk + size
               : 0;
  // The heap may have grown since it was listed, and then its last chunk with it.
  constexpr uint64_t kMostGrowth = 1 << 28;
  return (head & kIsMapped) == 0 && (size <= left || (size < left + kMostGrowth && is_page_end()))
             ? chunk + size
             : 0;
}

// The first from which several headers follow each other, or else the end of the words.
uintptr_t ChunkWalk::find_chunk_from(uintptr_t address) const {
  constexpr int kConvincing = 4;
  const uintptr_t step = is_heap_ ? 16 : getpagesize();
  for (address = (std::max(address, start_) + step - 1) / step * step; has_header(address); address += step) {
    int found = 0;
    for (uintptr_t chunk = address; found < kConvincing && has_header(chunk); ++found) {
      if ((chunk = end_of_chunk_at(chunk)) == 0) break;
    }
    if (found >= (is_heap_ ? kConvincing : 1)) break;
  }
  return address;
}

void ChunkWalk::walk_to(uintptr_t address) {
  while (next_ + (is_heap_ ? 8 : 0) <= address) {
    const bool is_known = has_header(next_) && (chunk_ != 0 || next_ != start_ || !is_heap_ ||
                                                next_ == mapping_.start || find_chunk_from(next_) == next_);
    const uintptr_t end = is_known ? end_of_chunk_at(next_) : 0;
    chunk_ = end != 0 ? next_ : 0;
    next_ = end != 0 ? end : find_chunk_from(next_ + 16);
  }
}

std::optional<FoundBlock> ChunkWalk::around(uintptr_t address) {
  walk_to(address);
  if (chunk_ == 0) return std::nullopt;
  const AddressRange range{chunk_ + kChunkHeader, static_cast<int64_t>(next_ - chunk_ - kChunkHeader)};
  if (!is_heap_) return FoundBlock{range};
  if (!mapping_.holds(next_)) return FoundBlock{range, true};
  std::array<uint64_t, 2> next{};
  if (!memory_.read(next_, next)) return std::nullopt;
  if ((next[1] & kPreviousInUse) != 0) return FoundBlock{range};
  return next[0] == next_ - chunk_ ? std::optional(FoundBlock{range, true}) : std::nullopt;
}

std::optional<std::vector<AddressRange>> live_blocks_of_pool(const OwnMemory& memory, uintptr_t address) {
  const auto pool = pool_around(memory, address);
  return pool ? std::optional(live_blocks_of(memory, *pool)) : std::nullopt;
}

std::optional<FoundBlock> small_block_around(const OwnMemory& memory, uintptr_t address) {
  const auto blocks = live_blocks_of_pool(memory, address);
  if (!blocks) return std::nullopt;
  const auto block = std::ranges::find_if(*blocks, [&](AddressRange one) { return one.holds(address); });
  return block != blocks->end() ? FoundBlock{*block} : FoundBlock{{address, 8}, true};
}

HeapBlock describe_block(const OwnMemory& memory, AddressRange range) {
  constexpr uint64_t kIsCollected = 1U << 14;
  constexpr uint64_t kMostReferences = 1 << 24;
  // The allocator points at the next chunk, which begins within this block's last word.
  const uintptr_t end = std::max((range.start + range.size) & ~uintptr_t{15}, range.start + 8);
  HeapBlock block{range.start, end};
  // Under PYTHONMALLOC=debug each of Python's allocators puts a size and a guard in front.
  constexpr uint64_t kDebugGuard = 0xfdfdfdfdfdfdfd;
  while (range.start + 32 <= end && memory.word_at(range.start + 8).value_or(0) >> 8 == kDebugGuard)
    range.start += 16;
  std::array<uint64_t, 6> head{};
  const std::span words = std::span(head).first(std::min<size_t>(head.size(), (end - range.start) / 8));
  if (python_interpreter_address() == 0 || !memory.read(range.start, words)) return block;
  if (is_on_python_free_list(memory, words)) {
    block.end_of_fields = block.start;
    return block;
  }
  // The collector's links, and a __dict__, may lie in front of an object.
  for (size_t at = 0; at + 1 < words.size(); at += 2) {
    // A block that has been used again may still have the head of a dead object.
    const auto flags =
        words[at] > 0 && words[at] < kMostReferences ? flags_of_class(memory, words[at + 1]) : std::nullopt;
    if (!flags || ((*flags & kIsCollected) != 0) != (at > 0)) continue;
    block = {range.start + 8 * at, end, words[at + 1], static_cast<int64_t>(words[at]), at > 0};
    if (const auto size = block.is_collected ? std::nullopt : fixed_size_of_class(memory, block.python_class))
      block.end_of_fields = block.start + *size;
    break;
  }
  return block;
}

}  // namespace memvigil
