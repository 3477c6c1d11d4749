#include "monitors/leak/leak_evidence.h"

#include <cmath>
#include <map>

#include "base/units.h"
#include "detect/growth/policy.h"
#include "detect/loop_position.h"
#include "probe/allocator.h"
#include "probe/page_map.h"
#include "runtime/process_state.h"
#include "track/tracker.h"

namespace memvigil {
namespace {

constexpr int64_t kLargeBuffer = 4 * kMiB;

std::vector<LinePages> count_pages_by_line() {
  std::vector<TrackedBlock> blocks;
  std::vector<LineId> lines;
  {
    const LockedTracker tracker;
    tracker->heap.list(blocks);
    tracker->mappings.list(blocks);
    for (const TrackedBlock& block : blocks) lines.push_back(tracker->sites.line_of(block.charge.site));
  }
  const PageMap page_map;
  std::map<LineId, LinePages> by_line;
  for (size_t index = 0; index < blocks.size(); ++index) {
    const Charge& charge = blocks[index].charge;
    const PageShares shares = page_map.shares_of(blocks[index].address, charge.size);
    const auto bytes = static_cast<double>(std::max(charge.weight, charge.size));
    LinePages& pages = by_line.try_emplace(lines[index], LinePages{lines[index]}).first->second;
    pages.exclusive += bytes * shares.exclusive;
  }
  std::vector<LinePages> counted;
  for (const auto& [line, pages] : by_line) counted.push_back(pages);
  return counted;
}

// The resident part of the heaps, less the live blocks within them and less the error of that estimate.
double estimate_free_bytes_in_glibc() {
  const std::vector<AddressRange> heaps = find_glibc_heaps();
  std::vector<TrackedBlock> blocks;
  double free = 0;
  {
    const LockedTracker tracker;
    tracker->heap.list(blocks);
    // What was there before a late load may all be live.
    if (const auto* host = tracker->sites.peaks().followed(Domain::host()))
      free -= static_cast<double>(host->now.before);
  }
  const PageMap page_map;
  double variance = 0;
  for (const AddressRange& heap : heaps) {
    free += static_cast<double>(heap.size) * page_map.shares_of(heap.start, heap.size).resident;
    for (const auto& [address, charge] : blocks) {
      if (!heap.holds(address)) continue;
      const auto weight = static_cast<double>(charge.weight);
      free -= weight * (charge.size < kLargeBuffer ? 1 : page_map.shares_of(address, charge.size).resident);
      variance += weight * std::max(weight - static_cast<double>(charge.size), 0.0);
    }
  }
  return free - std::sqrt(variance);
}

GrowthCause find_cause(const Leak& leak) {
  if (leak.line || leak.series == SeriesKind::kDomain) return {LeakClass::kHeap, leak.line};
  if (leak.series == SeriesKind::kIdle)
    return {LeakClass::kFragmentation, LockedTracker()->devices.line_growing_cache(leak.domain)};
  if (leak.series == SeriesKind::kCopied) return explain_copied_pages(count_pages_by_line());
  // Unless its blocks are known, a heap's free bytes say nothing about the growth.
  if (!is_interposed()) return {};
  const auto counted = read_allocator_free_bytes();
  const double free = counted ? static_cast<double>(*counted) : estimate_free_bytes_in_glibc();
  if (free < static_cast<double>(leak.bytes) / 2) return {};
  return {LeakClass::kFragmentation, LockedTracker()->sites.busiest_heap_line(), free};
}

// The site that grew most within the class that grew most. Its phase is kept only if nearly all share it.
Site leading_site(const std::vector<Site>& sites) {
  std::map<LeakClass, int64_t> by_class;
  std::map<std::string, int64_t> by_phase;
  int64_t total = 0;
  for (const Site& site : sites) {
    const int64_t grown = std::max<int64_t>(site.grown_bytes, 1);
    by_class[class_of_site(site)] += grown;
    by_phase[site.phase] += grown;
    total += grown;
  }
  Site leader =
      *std::ranges::max_element(sites, {}, [&](const Site& site) { return by_class[class_of_site(site)]; });
  if (by_phase[leader.phase] < total - total / 10) leader.phase.clear();
  return leader;
}

}  // namespace

bool is_one_call(const Stack& stack, const MonitorContext& context) {
  return runs_only_once(stack, context.loops_of(job_frames(stack)));
}

bool cannot_wait(const Leak& leak, const MonitorContext& context) {
  const auto budget = context.gauges.tightest_budget(leak.domain);
  const double soon =
      std::max(2 * growth::kBriefSeconds * leak.bytes_per_second, static_cast<double>(leak.bytes));
  return !leak.active || (budget && static_cast<double>(budget->headroom()) < soon);
}

LeakCircumstances gather_evidence(const Leak& leak, MonitorContext& context, NamingEffort effort) {
  constexpr size_t kSitesWeighed = 24;
  LeakCircumstances evidence{
      .cause = find_cause(leak), .interposed = is_interposed(), .glibc_allocator = allocator_is_glibc()};
  if (leak.series == SeriesKind::kDomain && context.context_growth[leak.domain] > leak.bytes / 2)
    evidence.cause = {LeakClass::kContext};
  if (!evidence.cause.line) return evidence;
  auto traced = LockedTracker()->sites.sites_of_line(*evidence.cause.line, leak.line ? kSitesWeighed : 1);
  if (traced.empty()) return evidence;
  context.find_wrappers(effort);
  evidence.site = leading_site(context.name_sites(std::move(traced), effort));
  if (leak.line) {
    evidence.cause.leak_class = class_of_site(evidence.site);
    evidence.in_one_call = !leak.bytes_per_step && is_one_call(evidence.site.stack, context);
  } else {
    evidence.site.phase.clear();  // that is when the memory was allocated, not when it grows
  }
  return evidence;
}

}  // namespace memvigil
