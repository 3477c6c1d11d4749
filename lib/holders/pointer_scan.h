#pragma once

#include <map>
#include <optional>
#include <vector>

#include "holders/heap_blocks.h"
#include "holders/native_roots.h"

namespace memvigil {

// One pass over the process's private, resident memory, which notes each word that points into the graph's
// blocks. It stops no thread, and may pause anywhere.
class PointerScan {
 public:
  // By where it is: the far end of a doubly linked structure, and the block at the near end.
  using Shortcuts = std::multimap<uintptr_t, PointerGraph::Index>;

  // `sampled` is sorted.
  PointerScan(OwnMemory& memory, PointerGraph& graph, const std::vector<AddressRange>& sampled,
              const Shortcuts& shortcuts, const std::vector<uintptr_t>& threads);

  // Reads a little more. False at the end.
  bool advance();
  const NativeRoots& roots() const { return roots_; }
  // Whether it has seen every place where a pointer may be.
  bool is_whole() const { return roots_.is_whole() && !memory_.has_met_swap(); }

  // A tree or a list would take a pass for each link. But a node that points back at its neighbour can be
  // followed at once.
  void find_shortcuts(Shortcuts& shortcuts) const;

 private:
  bool begin_next_mapping();
  void scan_words(uintptr_t start, std::span<const uint64_t> words);
  void note_pointer(uintptr_t place, PointerGraph::Index target);
  std::optional<FoundBlock> block_around(uintptr_t place);

  OwnMemory& memory_;
  PointerGraph& graph_;
  const std::vector<AddressRange>& sampled_;
  const Shortcuts& shortcuts_;
  std::vector<WritableMapping> mappings_;
  std::vector<AddressRange> heaps_;
  NativeRoots roots_;

  size_t next_mapping_ = 0;
  AddressRange left_;  // of the mapping
  bool is_in_heap_ = false;
  std::optional<ChunkWalk> chunks_;
  std::optional<FoundBlock> last_block_;
  std::vector<uint64_t> buffer_;
};

}  // namespace memvigil
