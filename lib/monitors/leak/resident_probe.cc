#include "monitors/leak/resident_probe.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "detect/growth/policy.h"
#include "monitors/leak/leak_evidence.h"
#include "probe/page_map.h"
#include "track/tracker.h"

namespace memvigil {
namespace {

constexpr int64_t kSmallestBuffer = 4 * kMiB;
constexpr int64_t kSmallestPool = kMiB;
// Of the growth so far: how much more is watched at first, and if that shows nothing.
constexpr double kFirstWait = 0.125;
constexpr double kSecondWait = 0.5;

bool is_interpreter(const Frame& frame) {
  const std::string_view binary = base_name(frame.module);
  return binary.starts_with("python") || binary.starts_with("libpython");
}

// Empty unless just one thread runs the user's Python.
Stack read_users_call() {
  PythonTraceReader reader;
  Stack call;
  for (const ListedPythonThread& listed : list_python_threads()) {
    Stack stack = name_python_frames(reader.read(listed.thread));
    if (std::ranges::none_of(stack, &Frame::user)) continue;
    if (!call.empty()) return {};
    call = std::move(stack);
  }
  return call;
}

bool is_on_line_of(const Stack& one, const Stack& other) {
  return is_same_place(blame_of(one).value_or(Frame()), blame_of(other).value_or(Frame()));
}

}  // namespace

bool is_pool_of_python(const Site& site) {
  return site.origin == Origin::kReservation && !site.stack.empty() && is_interpreter(site.stack.front());
}

ResidentProbe::ResidentProbe(MonitorContext& context, const Leak& leak)
    : context_(context),
      first_bytes_(leak.bytes),
      began_(context.now),
      share_to_wait_for_(kFirstWait),
      bytes_in_call_(leak.bytes) {
  first_ = read_blocks();
  has_suspect_ = has_room_to_watch(first_, static_cast<double>(leak.bytes));
  if (find_growing_pool(first_, {static_cast<double>(leak.bytes)}) != nullptr) call_ = read_users_call();
}

// A mapping is a buffer only if the job's own code asked for all of it. What a library maps, or what anyone
// only reserves, may be handed out in parts.
bool ResidentProbe::is_pool(const Charge& mapping) {
  if (mapping.weight == 0) return true;
  const auto [known, is_new] = pool_sites_.try_emplace(mapping.site, true);
  if (!is_new) return known->second;
  const auto traced = LockedTracker()->sites.site_of(mapping.site);
  const Stack stack = traced ? context_.code.name(traced->trace) : Stack();
  return known->second = stack.empty() || !(stack[0].user || is_interpreter(stack[0]) ||
                                            contains(stack[0].module, "/lib-dynload/"));
}

std::vector<BlockPages> ResidentProbe::read_blocks() {
  std::vector<TrackedBlock> tracked;
  size_t heap_blocks = 0;
  std::vector<BlockPages> blocks;
  {
    const LockedTracker tracker;
    tracker->heap.list(tracked);
    std::erase_if(tracked, [](const TrackedBlock& block) { return block.charge.size < kSmallestBuffer; });
    heap_blocks = tracked.size();
    tracker->mappings.list(tracked);
    std::erase_if(tracked, [&](const TrackedBlock& block) {
      return block.charge.size < (block.charge.weight == 0 ? kSmallestPool : kSmallestBuffer) ||
             tracker->sites.domain_of(block.charge.site) != Domain::host();
    });
    for (const TrackedBlock& block : tracked)
      blocks.push_back({block.address, tracker->sites.line_of(block.charge.site)});
  }
  sites_.clear();
  const PageMap page_map;
  for (size_t index = 0; index < blocks.size(); ++index) {
    const Charge& charge = tracked[index].charge;
    BlockPages& block = blocks[index];
    block.is_pool = index >= heap_blocks && is_pool(charge);
    block.bytes = static_cast<double>(std::max(charge.weight, charge.size));
    block.resident = block.bytes * page_map.shares_of(block.address, charge.size).resident;
    const auto before = std::ranges::find_if(first_, [&](const BlockPages& other) {
      return other.address == block.address && other.line == block.line && other.bytes == block.bytes;
    });
    if (before != first_.end()) {
      block.gain = block.resident - before->resident;
    } else if (block.is_pool) {
      block.gain = block.resident;
    }
    sites_.emplace(block.address, charge.site);
  }
  return blocks;
}

bool ResidentProbe::has_waited(const Leak& leak) const {
  constexpr double kShortestWait = 1;
  // The page map is sampled in 4,096 parts of a block, so a gain must be several of those.
  constexpr double kLeastShareOfBlock = 1.0 / 1024;
  double enough = share_to_wait_for_ * static_cast<double>(first_bytes_);
  for (const BlockPages& block : first_) {
    if (!block.is_pool) enough = std::max(enough, kLeastShareOfBlock * block.bytes);
  }
  return context_.now - began_ >= kShortestWait && static_cast<double>(leak.bytes - first_bytes_) >= enough;
}

std::optional<LeakCircumstances> ResidentProbe::evidence(const Leak& leak, bool at_once) {
  if (verdict_) return verdict_;
  const auto grown = static_cast<double>(leak.bytes);
  const auto budget = context_.gauges.tightest_budget(leak.domain);
  const bool is_overdue = share_to_wait_for_ == kSecondWait && budget &&
                          grown >= growth::kUrgentShare * (grown + static_cast<double>(budget->headroom()));
  const bool must_answer = at_once || !has_suspect_ || is_overdue || cannot_wait(leak, context_);
  if (!call_.empty() && is_on_line_of(call_, read_users_call())) bytes_in_call_ = leak.bytes;
  if (!must_answer && !has_waited(leak)) return std::nullopt;
  const std::vector<BlockPages> blocks = read_blocks();
  PageGrowth pages{grown};
  if (leak.bytes - first_bytes_ >= kSmallestBuffer || !must_answer)
    pages.gained = static_cast<double>(leak.bytes - first_bytes_);
  if (const auto buffers = find_filling_buffers(blocks, pages)) {
    verdict_ = blame_buffers(*buffers);
  } else if (const BlockPages* pool = find_growing_pool(blocks, pages)) {
    verdict_ = blame_pool(*pool, blocks, leak);
  } else if (!must_answer && std::exchange(share_to_wait_for_, kSecondWait) != kSecondWait) {
    return std::nullopt;  // growth that comes in lumps may have fallen just outside the two readings
  } else {
    verdict_ = gather_evidence(leak, context_, NamingEffort::kThorough);
    // What passes through a pool can hide its gain.
    const BlockPages* largest = verdict_->cause.leak_class ? nullptr : find_growing_pool(blocks, {grown});
    if (largest != nullptr) verdict_ = blame_pool(*largest, blocks, leak);
  }
  return verdict_;
}

Site ResidentProbe::site_of(const BlockPages& block) {
  auto traced = LockedTracker()->sites.site_of(sites_.at(block.address));
  if (!traced || traced->line != block.line) return {};
  Site site = context_.name_sites({std::move(*traced)}, NamingEffort::kThorough).front();
  site.phase.clear();  // that is when the memory was allocated, not when it grows
  return site;
}

LeakCircumstances ResidentProbe::blame_buffers(const FillingBuffers& buffers) {
  return {.site = site_of(*buffers.leader),
          .cause = {LeakClass::kLateTouch, buffers.leader->line, buffers.to_come}};
}

// Whether no other line of the user's has made a pool of that binary.
bool ResidentProbe::is_sole_maker(const Site& site, std::span<const BlockPages> blocks) {
  std::set<LineId> seen;
  return std::ranges::none_of(blocks, [&](const BlockPages& block) {
    const Stack other = block.is_pool && seen.insert(block.line).second ? site_of(block).stack : Stack();
    // What a native thread made before the process was watched has no line at all.
    return std::ranges::any_of(other, &Frame::user) && other[0].module == site.stack[0].module &&
           !is_within_import(other) && !is_on_line_of(site.stack, other);
  });
}

// No call tells of a block within a pool, so most growth there has a library and no line.
LeakCircumstances ResidentProbe::blame_pool(const BlockPages& pool, std::span<const BlockPages> blocks,
                                            const Leak& leak) {
  LeakCircumstances evidence{.site = site_of(pool), .cause = {LeakClass::kHeap, pool.line}};
  Site& site = evidence.site;
  site.origin = Origin::kReservation;
  if (site.stack.empty()) return evidence;
  evidence.subject = base_name(site.stack.front().module);
  evidence.in_one_call =
      bytes_in_call_ - first_bytes_ >= leak.bytes - bytes_in_call_ && is_one_call(call_, context_);
  // An import, or a line that runs once, has made the pool for others to use.
  if (!evidence.in_one_call && !is_within_import(site.stack) && !is_one_call(site.stack, context_) &&
      is_sole_maker(site, blocks))
    return evidence;
  site.stack.resize(1);
  if (evidence.in_one_call) site.stack.insert(site.stack.end(), call_.begin(), call_.end());
  site.borrowed = site.stack.front().responsible = false;
  context_.code.annotate(site.stack);
  return evidence;
}

}  // namespace memvigil
