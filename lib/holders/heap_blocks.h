#pragma once

#include <optional>
#include <span>
#include <vector>

#include "holders/own_memory.h"
#include "holders/pointer_graph.h"

// Finds the block around an address, from the layouts of glibc's malloc and of CPython's small objects. The
// job runs meanwhile, so each figure is checked, and a block may be unknown.
namespace memvigil {

struct FoundBlock {
  AddressRange range;
  bool is_free = false;
};

// Follows the chunks of one mapping, as a scan passes over it in order.
class ChunkWalk {
 public:
  ChunkWalk(const OwnMemory& memory, AddressRange mapping, bool is_heap);

  // `words` begin at `start`, and last until the next call.
  void enter(uintptr_t start, std::span<const uint64_t> words);
  // For addresses among those words, which must not fall.
  std::optional<FoundBlock> around(uintptr_t address);
  void leave() { walk_to(start_ + words_.size_bytes() - 1); }

 private:
  void walk_to(uintptr_t address);
  uintptr_t end_of_chunk_at(uintptr_t chunk) const;
  uintptr_t find_chunk_from(uintptr_t address) const;
  bool has_header(uintptr_t chunk) const { return chunk >= start_ && chunk - start_ < words_.size_bytes(); }
  uint64_t word(uintptr_t address) const { return words_[(address - start_) / sizeof(uint64_t)]; }

  const OwnMemory& memory_;
  AddressRange mapping_;
  bool is_heap_;
  uintptr_t start_ = 0;
  std::span<const uint64_t> words_;
  uintptr_t chunk_ = 0;  // 0 in a gap
  uintptr_t next_;
};

// The live blocks of the pool of small Python objects around the address. Nothing if there is no such pool.
std::optional<std::vector<AddressRange>> live_blocks_of_pool(const OwnMemory& memory, uintptr_t address);
std::optional<FoundBlock> small_block_around(const OwnMemory& memory, uintptr_t address);

// With the Python object in it, if there is one.
HeapBlock describe_block(const OwnMemory& memory, AddressRange range);

}  // namespace memvigil
