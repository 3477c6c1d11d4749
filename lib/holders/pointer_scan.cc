#include "holders/pointer_scan.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "base/arena.h"
#include "probe/allocator.h"

namespace memvigil {
namespace {

// The kernel locks out mmap() during each read.
constexpr int64_t kRunBytes = 128 << 10;

using NodeLinks = std::array<uint64_t, 4>;

}  // namespace

PointerScan::PointerScan(OwnMemory& memory, PointerGraph& graph, const std::vector<AddressRange>& sampled,
                         const Shortcuts& shortcuts, const std::vector<uintptr_t>& threads)
    : memory_(memory),
      graph_(graph),
      sampled_(sampled),
      shortcuts_(shortcuts),
      mappings_(read_writable_mappings("/proc/thread-self")),
      heaps_(find_glibc_heaps()),
      roots_(memory, mappings_, threads),
      buffer_(std::max<int64_t>(kRunBytes, getpagesize()) / sizeof(uint64_t)) {
  graph.begin_pass();
}

bool PointerScan::begin_next_mapping() {
  for (; next_mapping_ < mappings_.size(); ++next_mapping_) {
    const WritableMapping& mapping = mappings_[next_mapping_];
    if (mapping.is_shared || (mapping.name.starts_with("/dev/") && !mapping.name.starts_with("/dev/zero")))
      continue;
    left_ = mapping.range;
    // A fork leaves the heap in several mappings.
    while (++next_mapping_ < mappings_.size() && mapping.name == "[heap]" &&
           mappings_[next_mapping_].name == mapping.name)
      left_.size += mappings_[next_mapping_].range.size;
    is_in_heap_ = std::ranges::count(heaps_, left_.start, &AddressRange::start) > 0;
    chunks_.emplace(memory_, left_, is_in_heap_);
    return true;
  }
  return false;
}

bool PointerScan::advance() {
  if (left_.size <= 0 && !begin_next_mapping()) return false;
  const uintptr_t end = left_.start + left_.size;
  const AddressRange run = memory_.next_resident(left_, kRunBytes);
  std::span words = std::span(buffer_).first(run.size / sizeof(uint64_t));
  uintptr_t next = run.start + run.size;
  if (!words.empty() && memory_.read_run(run.start, words)) {
    // memvigil's own heap has lists of the very blocks that it looks for.
    for (size_t at = 0; at < words.size() && !is_in_heap_; at += getpagesize() / sizeof(uint64_t)) {
      const size_t own = arena::size_of_own_mapping(run.start + 8 * at, words[at], words[at + 1]);
      if (own == 0) continue;
      next = run.start + 8 * at + (own + getpagesize() - 1) / getpagesize() * getpagesize();
      words = words.first(at);
    }
    if (!words.empty()) scan_words(run.start, words);
  }
  left_ = {next, static_cast<int64_t>(end - next)};
  return true;
}

void PointerScan::scan_words(uintptr_t start, std::span<const uint64_t> words) {
  if (!chunks_) return;
  chunks_->enter(start, words);
  last_block_.reset();
  auto shortcut = shortcuts_.lower_bound(start);
  for (size_t at = 0; at < words.size();) {
    const size_t stop =
        shortcut == shortcuts_.end() ? words.size() : std::min(words.size(), (shortcut->first - start) / 8);
    for (; at < stop; ++at) {
      if (!graph_.may_point_at_block(words[at])) continue;
      const auto target = graph_.block_at(words[at]);
      if (target && graph_.block(*target).may_be_kept_by(words[at])) note_pointer(start + 8 * at, *target);
    }
    if (stop == words.size()) break;
    note_pointer(shortcut->first, shortcut->second);
    ++shortcut;
  }
  chunks_->leave();
}

std::optional<FoundBlock> PointerScan::block_around(uintptr_t place) {
  if (last_block_ && last_block_->range.holds(place)) return last_block_;
  last_block_ = chunks_ ? chunks_->around(place) : std::nullopt;
  if (!last_block_) last_block_ = small_block_around(memory_, place);
  const auto next = std::ranges::upper_bound(sampled_, place, {}, &AddressRange::start);
  if (!last_block_ && next != sampled_.begin() && next[-1].holds(place)) last_block_ = {next[-1]};
  return last_block_;
}

void PointerScan::note_pointer(uintptr_t place, PointerGraph::Index target) {
  if (const NativeRoots::Area* area = roots_.around(place)) {
    if (area->storage != NativeRoots::Storage::kIgnored)
      graph_.add_root(place, area->storage == NativeRoots::Storage::kStack, target);
    return;
  }
  graph_.add_place(place, target);
  const auto known = graph_.block_at(place);
  if (!known && !graph_.takes_referrers(target)) return graph_.add_unknown_pointer(target, true);
  const auto found = block_around(place);
  if (!found) return known ? graph_.add_pointer(*known, target) : graph_.add_unknown_pointer(target, false);
  if (found->is_free) return graph_.add_stale_pointer(target);
  const HeapBlock block = known ? graph_.block(*known) : describe_block(memory_, found->range);
  if (place >= block.end_of_fields) return;
  if (const auto referrer = known ? known : graph_.add(block)) graph_.add_pointer(*referrer, target);
}

void PointerScan::find_shortcuts(Shortcuts& shortcuts) const {
  constexpr size_t kMostNodes = 30'000;
  const auto links_of = [&](uintptr_t node) {
    NodeLinks links{};
    if (node % 8 != 0 || !memory_.read(node, links)) links.fill(0);
    return links;
  };
  std::unordered_map<uintptr_t, uintptr_t> ends;  // by node
  shortcuts.clear();
  for (const PointerGraph::Index index : graph_.native_ancestors()) {
    const uintptr_t first = graph_.block(index).start;
    std::vector<uintptr_t> path{first};
    while (!ends.contains(path.back()) && ends.size() < kMostNodes && roots_.around(path.back()) == nullptr) {
      const uintptr_t node = path.back();
      const uintptr_t before = path.size() > 1 ? path.end()[-2] : 0;
      ends[node] = node;
      const NodeLinks links = links_of(node);
      const auto next = std::ranges::find_if(links, [&](uintptr_t other) {
        return other != before && other != node && std::ranges::count(links_of(other), node) > 0;
      });
      if (next != links.end()) path.push_back(*next);
    }
    const uintptr_t end = ends.contains(path.back()) ? ends[path.back()] : path.back();
    for (const uintptr_t node : path) ends[node] = end;
    if (end != first) shortcuts.emplace(end, index);
  }
}

}  // namespace memvigil
