#pragma once

#include <bitset>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

// Who points at some leaked blocks, and at those, as far as a search has got. It reads no memory itself.
namespace memvigil {

struct HeapBlock {
  uintptr_t start = 0;  // of a Python object: past what lies in front of it
  uintptr_t end = 0;
  uintptr_t python_class = 0;
  int64_t references = 0;
  bool is_collected = false;              // of a class that Python's collector looks into
  uintptr_t end_of_fields = UINTPTR_MAX;  // past it is what an earlier user of the block left

  // A reference points at an object's start, and only a native user of its data points further.
  bool may_be_kept_by(uintptr_t pointer) const;
};

// What keeps one block.
struct Keeping {
  enum class By : uint8_t {
    kUnknown,
    kNothing,
    kOwnCycle,     // nothing, but it and those that point at it point at each other
    kGarbage,      // unreachable Python objects, which a collection would free
    kNativeCycle,  // likewise, but the cycle passes through memory that the collector cannot see into
    kRoot,
    kPython,  // an object that may be reachable
  };

  By by = By::kUnknown;
  uintptr_t root = 0;
  bool is_only_on_stack = false;  // where any call may have left a copy
  HeapBlock owner;                // of a block that is no Python object: the nearest that is one
  std::vector<uintptr_t> blocks;  // the nearest that lead to it
  bool has_object = false;
  bool is_open = false;            // a further pass may tell more
  bool has_stale_pointer = false;  // in freed memory. Its container may have moved during the pass
  bool has_moved = false;          // its pointers lie elsewhere than in the pass before
};

class PointerGraph {
 public:
  using Index = uint32_t;
  static constexpr size_t kMostBlocks = 12'000;

  // Those that are wanted, and what leads to them, have first claim on room for their referrers.
  std::optional<Index> add(const HeapBlock& block);
  void want(Index index) { nodes_[index].depth = 0; }
  const HeapBlock& block(Index index) const { return nodes_[index].block; }
  void set_references(Index index, int64_t count) { nodes_[index].block.references = count; }
  size_t size() const { return nodes_.size(); }

  // Forgets all pointers, which the pass finds anew.
  void begin_pass();
  bool may_point_at_block(uint64_t word) const { return word - lowest_ < span_ && pages_[page_bit(word)]; }
  std::optional<Index> block_at(uintptr_t address) const;
  bool takes_referrers(Index index) const;
  // For each pointer in the heap, whatever it turns out to lie in.
  void add_place(uintptr_t place, Index to);
  void add_pointer(Index from, Index to);
  void add_root(uintptr_t address, bool is_on_stack, Index to);
  void add_stale_pointer(Index to) { nodes_[to].has_stale_pointer = true; }
  // `is_left_out`: it lies in a block for which there is no place so far.
  void add_unknown_pointer(Index to, bool is_left_out);

  Keeping keeping_of(Index index) const;
  // The wanted blocks, and what leads to them, that are no Python objects and have no root.
  std::vector<Index> native_ancestors() const;

 private:
  static constexpr uint8_t kUnwanted = UINT8_MAX;

  struct Node {
    HeapBlock block;
    std::vector<Index> referrers;
    uintptr_t root = 0;
    uintptr_t stack_root = 0;
    uint64_t places = 0;  // the sum of their hashes
    std::optional<uint64_t> places_before;
    bool is_new = true;  // in this pass
    uint8_t depth = kUnwanted;
    bool is_whole = false;  // all pointers to it were looked for
    bool has_unknown_pointer = false;
    bool has_stale_pointer = false;
  };

  using Closure = std::map<Index, std::vector<Index>>;  // blocks, with their referrers

  static size_t page_bit(uintptr_t address) { return (address >> 10) % (1 << 20); }
  void deepen(Index index, int depth);
  bool is_seen_into(Index index) const;
  std::optional<std::vector<Index>> sure_referrers(Index index, bool holds_objects) const;
  static bool has_cycle(const Closure& closure);
  Keeping::By judge_closure(const Closure& closure) const;

  std::vector<Node> nodes_;
  std::map<uintptr_t, Index> by_start_;
  std::bitset<1 << 20> pages_;
  uintptr_t lowest_ = 0;
  uintptr_t span_ = 0;
};

}  // namespace memvigil
