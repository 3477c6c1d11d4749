#include "holders/pointer_graph.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/hash.h"

namespace memvigil {
namespace {

constexpr size_t kMostReferrers = 32;
constexpr int kDeepestReferrer = 64;
constexpr size_t kNearestBlocks = 16;

}  // namespace

bool HeapBlock::may_be_kept_by(uintptr_t pointer) const {
  // Python's free lists go on pointing here, where a container began that had the block before.
  constexpr uintptr_t kPastLinks = 16;
  return python_class == 0 || pointer == start || (!is_collected && pointer != start + kPastLinks);
}

std::optional<PointerGraph::Index> PointerGraph::add(const HeapBlock& block) {
  if (const auto known = by_start_.find(block.start); known != by_start_.end()) {
    nodes_[known->second].block = block;
  } else if (nodes_.size() < kMostBlocks) {
    by_start_[block.start] = nodes_.size();
    nodes_.push_back({block});
  } else {
    return std::nullopt;
  }
  const uintptr_t highest = std::max(lowest_ + span_, block.end);
  lowest_ = span_ == 0 ? block.start : std::min(lowest_, block.start);
  span_ = highest - lowest_;
  for (uintptr_t page = 0;
       page <= std::min<uintptr_t>((block.end >> 10) - (block.start >> 10), pages_.size()); ++page)
    pages_[page_bit(block.start + (page << 10))] = true;
  return by_start_[block.start];
}

void PointerGraph::begin_pass() {
  for (Node& node : nodes_) {
    node = {.block = node.block,
            .places_before = node.is_new ? std::nullopt : std::optional(node.places),
            .is_new = false,
            .depth = node.depth,
            .is_whole = true};
  }
}

std::optional<PointerGraph::Index> PointerGraph::block_at(uintptr_t address) const {
  auto next = by_start_.upper_bound(address);
  if (next == by_start_.begin() || address >= nodes_[(--next)->second].block.end) return std::nullopt;
  return next->second;
}

bool PointerGraph::takes_referrers(Index index) const {
  const Node& node = nodes_[index];
  // While there is room, also those that may yet turn out to lead to a wanted one, which saves passes.
  const size_t room = node.depth < kDeepestReferrer ? kMostBlocks
                      : node.depth == kUnwanted     ? kMostBlocks / 3
                                                    : 0;
  return node.referrers.size() < kMostReferrers && nodes_.size() < room;
}

void PointerGraph::deepen(Index index, int depth) {
  if (depth >= nodes_[index].depth || depth > kDeepestReferrer) return;
  nodes_[index].depth = depth;
  for (const Index referrer : nodes_[index].referrers) deepen(referrer, depth + 1);
}

void PointerGraph::add_place(uintptr_t place, Index to) { nodes_[to].places += mix(place, to); }

void PointerGraph::add_pointer(Index from, Index to) {
  Node& node = nodes_[to];
  // A native block often points into itself, as a short string does.
  const bool counts = node.block.python_class != 0;
  if (!counts && (from == to || std::ranges::count(node.referrers, from) > 0)) return;
  if (node.referrers.size() == kMostReferrers) return add_unknown_pointer(to, false);
  node.referrers.push_back(from);
  deepen(from, node.depth + 1);
}

void PointerGraph::add_root(uintptr_t address, bool is_on_stack, Index to) {
  uintptr_t& root = is_on_stack ? nodes_[to].stack_root : nodes_[to].root;
  if (root == 0) root = address;
}

void PointerGraph::add_unknown_pointer(Index to, bool is_left_out) {
  Node& node = nodes_[to];
  if (is_left_out && node.depth == kUnwanted) {
    node.is_whole = false;
  } else {
    node.has_unknown_pointer = true;
  }
}

// A list's items and a dict's table are blocks of their own.
bool PointerGraph::is_seen_into(Index index) const {
  const auto is_collected = [&](Index one) { return nodes_[one].block.is_collected; };
  return is_collected(index) || (nodes_[index].block.python_class == 0 &&
                                 std::ranges::any_of(nodes_[index].referrers, is_collected));
}

// Python counts an object's references, and a container's storage has one owner. Once those are found, any
// other pointer is stale.
std::optional<std::vector<PointerGraph::Index>> PointerGraph::sure_referrers(Index index,
                                                                             bool holds_objects) const {
  const Node& node = nodes_[index];
  const auto has_class = [&](Index one) { return nodes_[one].block.python_class != 0; };
  const bool is_object = has_class(index);
  std::vector<Index> sure;
  std::ranges::copy_if(node.referrers, std::back_inserter(sure), [&](Index referrer) {
    if (!is_object) return holds_objects && nodes_[referrer].block.is_collected;
    return nodes_[referrer].block.is_collected ||
           (!has_class(referrer) && std::ranges::any_of(nodes_[referrer].referrers, has_class));
  });
  return std::ssize(sure) >= std::max<int64_t>(node.block.references, 1) ? std::optional(sure) : std::nullopt;
}

// What is left once every block that points at none has been taken away, again and again.
bool PointerGraph::has_cycle(const Closure& closure) {
  std::unordered_map<Index, int> pointers_out;
  for (const auto& [index, referrers] : closure) {
    for (const Index referrer : referrers) ++pointers_out[referrer];
  }
  std::vector<Index> ends;
  for (const auto& [index, referrers] : closure) {
    if (pointers_out[index] == 0) ends.push_back(index);
  }
  for (size_t at = 0; at < ends.size(); ++at) {
    for (const Index referrer : closure.at(ends[at])) {
      if (--pointers_out[referrer] == 0) ends.push_back(referrer);
    }
  }
  return ends.size() < closure.size();
}

// As Python's collector would: an object with more references than it can see is alive.
Keeping::By PointerGraph::judge_closure(const Closure& closure) const {
  using enum Keeping::By;
  int objects = 0;
  bool has_collected = false;
  bool is_hidden = false;
  for (const auto& [index, referrers] : closure) {
    const HeapBlock& block = nodes_[index].block;
    if (block.references > std::ssize(referrers)) return kNothing;
    objects += block.python_class != 0 ? 1 : 0;
    has_collected |= block.is_collected;
    is_hidden |= block.is_collected && block.references > std::ranges::count_if(referrers, [&](Index one) {
                                         return is_seen_into(one);
                                       });
  }
  if (!has_cycle(closure)) return kNothing;
  if (objects == 0) return kOwnCycle;
  if (has_collected && !is_hidden) return kGarbage;
  // A native object that only points back at its one Python object does not own it.
  return objects > 1 ? kNativeCycle : kNothing;
}

Keeping PointerGraph::keeping_of(Index index) const {
  Keeping keeping;
  Closure closure{{index, {}}};
  std::vector<std::pair<Index, bool>> queue{{index, false}};  // with whether it points at an object
  bool has_unknown_pointer = false;
  uintptr_t stack_root = 0;
  for (size_t at = 0; at < queue.size(); ++at) {
    const auto [current, holds_objects] = queue[at];
    const Node& node = nodes_[current];
    const bool is_object = node.block.python_class != 0;
    if (is_object && !std::exchange(keeping.has_object, true) && at > 0) keeping.owner = node.block;
    if (at > 0 && at <= kNearestBlocks) keeping.blocks.push_back(node.block.start);
    keeping.is_open |= !node.is_whole;
    const auto sure = sure_referrers(current, holds_objects);
    if (!sure) {
      if (keeping.root == 0) keeping.root = node.root;
      if (stack_root == 0) stack_root = node.stack_root;
      keeping.has_stale_pointer |= node.has_stale_pointer;
      keeping.has_moved |= node.places != node.places_before.value_or(node.places);
      has_unknown_pointer |= node.has_unknown_pointer;
    }
    for (const Index referrer : closure[current] = sure.value_or(node.referrers)) {
      if (closure.try_emplace(referrer).second) queue.emplace_back(referrer, is_object);
    }
  }
  keeping.is_only_on_stack = keeping.root == 0 && stack_root != 0;
  if (keeping.is_only_on_stack) keeping.root = stack_root;
  if (keeping.root == 0 && !has_unknown_pointer && !keeping.is_open) {
    keeping.by = judge_closure(closure);
  } else if (keeping.has_object) {
    keeping.by = Keeping::By::kPython;
  } else if (keeping.root != 0) {
    keeping.by = Keeping::By::kRoot;
  }
  return keeping;
}

std::vector<PointerGraph::Index> PointerGraph::native_ancestors() const {
  std::vector<Index> found;
  for (Index index = 0; index < nodes_.size(); ++index) {
    const Node& node = nodes_[index];
    if (node.depth != kUnwanted && node.block.python_class == 0 && node.root == 0) found.push_back(index);
  }
  return found;
}

}  // namespace memvigil
