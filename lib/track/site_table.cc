#include "track/site_table.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/hash.h"
#include "base/units.h"
#include "stack/listed_places.h"
#include "stack/ownership.h"
#include "stack/unwind_tables.h"

namespace memvigil {
namespace {

constexpr size_t kMaxTraceBytes = 1536 * kKiB;
constexpr size_t kMaxPhases = 256;
constexpr size_t kObservedLines = 96;
constexpr int64_t kSmallestObservedLine = 128 * kKiB;
// glibc serves anything larger from a mapping of its own, which leaves no hole behind.
constexpr int64_t kLargestHeapBlock = 32 * kMiB;

size_t bytes_held_for(const Trace& trace) {
  constexpr size_t kBookkeeping = 512;  // the site, its line and their index entries
  return kBookkeeping + std::span(trace.native).size_bytes() + std::span(trace.python).size_bytes();
}

uint64_t id_of(uint64_t site_key) { return site_key >> 12; }  // exact as a JSON number

uint64_t line_key(const Trace& trace) {
  if (const auto [claim, index] = strongest_claim(trace.python); claim != Claim::kNone)
    return hash_text(trace.python[index].place->file, trace.python[index].place->line);
  // Deep enough to get past memvigil's own frames and an unoptimised container's.
  constexpr size_t kNativeLineDepth = 20;
  uint64_t key =
      trace.python.empty() ? 1 : hash_text(trace.python[0].place->file, trace.python[0].place->line);
  for (size_t index = 0; index < std::min(trace.native.size(), kNativeLineDepth); ++index) {
    key = mix(key, offset_in_module(trace.native[index]));
  }
  return key;
}

}  // namespace

void SiteTable::Level::change(uint64_t period, int64_t bytes, double added_variance) {
  if (changed_in != period) {
    floor_before = last_floor(period);
    floor = live;
    changed_in = period;
  }
  has_fallen = has_fallen || bytes < 0;
  live += bytes;
  variance += added_variance;
  floor = std::min(floor, live);
}

int64_t SiteTable::Level::last_floor(uint64_t period) const {
  if (changed_in == period) return floor_before;
  return changed_in + 1 == period ? floor : live;
}

int64_t SiteTable::Level::error() const {
  return variance > 0 ? static_cast<int64_t>(std::sqrt(variance)) : 0;
}

template <typename Slot>
uint32_t SiteTable::Slots<Slot>::find_or_add(uint64_t key) {
  if (const auto known = by_key.find(key); known != by_key.end()) return known->second;
  if (free.empty()) {
    free.push_back(this->size());
    this->emplace_back();
  }
  const uint32_t index = by_key[key] = free.back();
  free.pop_back();
  return index;
}

template <typename Slot>
void SiteTable::Slots<Slot>::release(uint64_t key, uint32_t index) {
  by_key.erase(key);
  (*this)[index] = {};
  free.push_back(index);
}

SiteHandle SiteTable::find_site(const StackSample& stack, Domain domain, Origin origin) {
  if (trace_bytes_ >= kMaxTraceBytes) make_room();
  const uint64_t key = mix(stack.key(), domain.index() << 24 | static_cast<int>(origin) << 16 | phase_) | 1;
  const SiteHandle handle = sites_.find_or_add(key);
  SiteSlot& site = sites_[handle];
  if (site.trace) return handle;
  site.trace = std::make_shared<const Trace>(stack.keep(python_reader_));
  trace_bytes_ += bytes_held_for(*site.trace);
  if (site.key == 0) {
    site.key = key;
    site.phase = phase_;
    site.origin = origin;
    site.purpose = purpose_of(site.trace->python, phases_[phase_]);
    site.is_examined = site.is_apart = is_ignored(site.trace->python);
    attach_line(site, domain);
  }
  return handle;
}

void SiteTable::attach_line(SiteSlot& site, Domain domain) {
  const LineId id = mix(line_key(*site.trace), domain.index() + (site.is_apart ? Domain::kCount : 0));
  site.line = lines_.find_or_add(id);
  LineSlot& line = lines_[site.line];
  line.id = id;
  line.domain = domain;
  ++line.sites;
  domain_seen_[domain.index()] = true;
}

void SiteTable::detach_line(const SiteSlot& site) {
  LineSlot& line = lines_[site.line];
  if (--line.sites > 0) return;
  if (line.is_large) std::erase(large_lines_, site.line);
  lines_.release(line.id, site.line);
}

void SiteTable::change_line(const SiteSlot& site, int64_t bytes, double variance) {
  LineSlot& line = lines_[site.line];
  line.level.change(period_, bytes, variance);
  if (line.level.live >= kSmallestObservedLine && !std::exchange(line.is_large, true))
    large_lines_.push_back(site.line);
}

void SiteTable::set_apart(uint64_t site_id) {
  const auto site = std::ranges::find(sites_, site_id, [](const SiteSlot& slot) { return id_of(slot.key); });
  if (site == sites_.end() || !site->trace || std::exchange(site->is_apart, true)) return;
  const Domain domain = lines_[site->line].domain;
  change_line(*site, -site->level.live, -site->level.variance);
  detach_line(*site);
  attach_line(*site, domain);
  change_line(*site, site->level.live, site->level.variance);
}

// Frees the sites with no live block, and the stacks of all but the largest others. A site that goes on
// allocating gets its stack back.
void SiteTable::make_room() {
  std::vector<bool> keeps_trace(sites_.size());
  trace_bytes_ = 0;
  // A reservation weighs nothing, but its stack is all that tells whose it is.
  const auto worth = [](const SiteSlot& site) {
    return site.level.live + (site.origin == Origin::kReservation ? site.blocks * kMiB : 0);
  };
  for (const SiteHandle handle : best_sites(SIZE_MAX, worth)) {
    if (trace_bytes_ >= kMaxTraceBytes / 2) break;
    trace_bytes_ += bytes_held_for(*sites_[handle].trace);
    keeps_trace[handle] = true;
  }
  for (SiteHandle handle = 0; handle < sites_.size(); ++handle) {
    SiteSlot& site = sites_[handle];
    if (site.key == 0 || keeps_trace[handle]) continue;
    site.trace.reset();
    if (site.blocks > 0) continue;
    detach_line(site);
    sites_.release(site.key, handle);
  }
}

void SiteTable::add(const Charge& charge) { apply(charge, 1); }
void SiteTable::remove(const Charge& charge) { apply(charge, -1); }

void SiteTable::apply(const Charge& charge, int sign) {
  ++changes_;
  shift_domain(lines_[sites_[charge.site].line].domain, sign * charge.weight, apply_to_line(charge, sign),
               false);
}

void SiteTable::shift_total(Domain domain, int64_t bytes) { shift_domain(domain, bytes, 0, true); }

void SiteTable::add_share(const Charge& charge) {
  apply_to_line(charge, 1);
  const Domain domain = domain_of(charge.site);
  if (anatomies_.add_share(domain)) anatomies_.set_sites(domain, list_peak_sites(domain));
}

void SiteTable::shift_domain(Domain domain, int64_t bytes, double variance, bool share_follows) {
  Level& level = domains_[domain.index()];
  level.change(period_, bytes, variance);
  peaks_[domain.index()] = std::max(peaks_[domain.index()], level.live);
  domain_seen_[domain.index()] = true;
  if (bytes > 0 && anatomies_.rise_to(domain, level.live, level.error(), share_follows))
    anatomies_.set_sites(domain, list_peak_sites(domain));
}

std::vector<Domain> SiteTable::domains() const {
  std::vector<Domain> seen;
  for (int index = 0; index < Domain::kCount; ++index) {
    if (domain_seen_[index]) seen.push_back(Domain::from_index(index));
  }
  return seen;
}

// Returns the variance that sampling adds.
[[gnu::noinline]] double SiteTable::apply_to_line(const Charge& charge, int sign) {
  SiteSlot& site = sites_[charge.site];
  LineSlot& line = lines_[site.line];
  const int64_t bytes = sign * charge.weight;
  const double variance = static_cast<double>(bytes) * static_cast<double>(charge.weight - charge.size);
  if (std::exchange(site.forks, forks_) != forks_) site.inherited = site.level.live;
  const int64_t own_before = own_bytes(site);
  site.blocks += sign;
  site.level.change(period_, bytes, variance);
  site.inherited = std::min(site.inherited, site.level.live);
  anatomies_.change(line.domain, site.purpose, own_bytes(site) - own_before);
  change_line(site, bytes, variance);
  if (sign > 0 && line.domain == Domain::host() && site.origin == Origin::kHeap &&
      charge.size <= kLargestHeapBlock)
    line.heap_traffic += bytes;
  return variance;
}

void SiteTable::set_phase(const std::string& phase) {
  const size_t index = std::ranges::find(phases_, phase) - phases_.begin();
  if (index == phases_.size() && index < kMaxPhases) phases_.push_back(phase);
  phase_ = index < kMaxPhases ? index : 0;
  anatomies_.set_job_phase(phase);
}

void SiteTable::observe(Observation& observation) {
  ++period_;
  if (observation.at_step) anatomies_.set_step(observation.moment.step, observation.steps_taken);
  for (int index = 0; index < Domain::kCount; ++index) {
    if (!domain_seen_[index]) continue;
    const Level& level = domains_[index];
    observation.domains.push_back({Domain::from_index(index), level.last_floor(period_),
                                   std::exchange(peaks_[index], level.live), level.error()});
  }
  auto& levels = observation.lines;
  std::erase_if(large_lines_, [&](uint32_t index) {
    LineSlot& line = lines_[index];
    const int64_t floor = line.level.last_floor(period_);
    if (floor >= kSmallestObservedLine) levels.push_back({line.id, line.domain, floor, line.level.error()});
    line.is_large = line.level.live >= kSmallestObservedLine;
    return !line.is_large;
  });
  if (levels.size() > kObservedLines) {
    std::ranges::nth_element(levels, levels.begin() + kObservedLines, std::greater(), &LineLevel::floor);
    levels = {levels.begin(), levels.begin() + kObservedLines};
  }
}

void SiteTable::mark_baseline() {
  for (SiteSlot& site : sites_) site.baseline = site.level.last_floor(period_);
  for (LineSlot& line : lines_) line.heap_traffic = 0;
}

// Among the sites with a stack and a score above 0, best first.
template <typename Score>
std::vector<SiteHandle> SiteTable::best_sites(size_t count, Score score) const {
  std::vector<std::pair<int64_t, SiteHandle>> scored;
  for (SiteHandle handle = 0; handle < sites_.size(); ++handle) {
    const int64_t points = sites_[handle].trace ? score(sites_[handle]) : 0;
    if (points > 0) scored.emplace_back(-points, handle);
  }
  count = std::min(count, scored.size());
  std::ranges::partial_sort(scored, scored.begin() + static_cast<ptrdiff_t>(count));
  std::vector<SiteHandle> handles(count);
  for (size_t index = 0; index < count; ++index) handles[index] = scored[index].second;
  return handles;
}

std::vector<TracedSite> SiteTable::describe(const std::vector<SiteHandle>& handles) const {
  std::vector<TracedSite> described;
  for (const SiteHandle handle : handles) {
    const SiteSlot& site = sites_[handle];
    const LineSlot& line = lines_[site.line];
    described.push_back({{.id = id_of(site.key),
                          .domain = line.domain,
                          .origin = site.origin,
                          .phase = phases_[site.phase],
                          .borrowed = site.trace->borrowed,
                          .live_bytes = site.level.live,
                          .grown_bytes = grown(site)},
                         line.id,
                         *site.trace});
  }
  return described;
}

std::vector<TracedSite> SiteTable::leading_sites(size_t count) const {
  auto handles = best_sites(count, [&](const SiteSlot& site) { return own_bytes(site) - kMiB + 1; });
  for (const SiteHandle handle :
       best_sites(count, [&](const SiteSlot& site) { return grown(site) - kMiB + 1; })) {
    if (std::ranges::count(handles, handle) == 0) handles.push_back(handle);
  }
  std::vector<TracedSite> leading = describe(handles);
  // What a forked process has inherited counts in its parent.
  for (size_t index = 0; index < handles.size() && forks_ > 0; ++index) {
    Site& site = leading[index].site;
    site.live_bytes = own_bytes(sites_[handles[index]]);
    site.grown_bytes = std::min(site.grown_bytes, site.live_bytes);
  }
  for (SiteHandle handle = 0; handle < sites_.size(); ++handle) {
    const SiteSlot& site = sites_[handle];
    if (!site.trace || own_bytes(site) <= 0 || std::ranges::count(handles, handle) > 0) continue;
    const auto first = std::ranges::find(leading, lines_[site.line].id, &TracedSite::line);
    if (first == leading.end()) continue;
    first->unlisted_live_bytes += own_bytes(site);
    first->unlisted_grown_bytes += std::min(grown(site), own_bytes(site));
  }
  return leading;
}

std::vector<TracedSite> SiteTable::held_and_freed_sites(size_t count) const {
  // A block that is in use just now is not held.
  const auto held = [&](const SiteSlot& site) {
    return std::min(site.level.live, site.level.last_floor(period_));
  };
  auto handles = best_sites(count, held);
  std::ranges::copy(
      best_sites(count,
                 [&](const SiteSlot& site) { return held(site) == 0 && site.level.has_fallen ? 1 : 0; }),
      std::back_inserter(handles));
  std::vector<TracedSite> described = describe(handles);
  for (size_t index = 0; index < handles.size(); ++index) {
    Site& site = described[index].site;
    site.live_bytes = held(sites_[handles[index]]);
    site.grown_bytes = std::min(site.grown_bytes, site.live_bytes);
  }
  return described;
}

std::vector<TracedSite> SiteTable::fastest_sites(size_t count) const {
  return describe(best_sites(count, [&](const SiteSlot& site) { return grown(site); }));
}

std::vector<TracedSite> SiteTable::largest_sites(Domain domain, size_t count) const {
  return describe(best_sites(
      count, [&](const SiteSlot& site) { return lines_[site.line].domain == domain ? site.level.live : 0; }));
}

std::vector<TracedSite> SiteTable::sites_of_line(LineId line, size_t count) const {
  return describe(best_sites(count, [&](const SiteSlot& site) {
    return lines_[site.line].id == line ? 1 + std::max<int64_t>(grown(site), 0) + site.level.live / kKiB : 0;
  }));
}

std::optional<TracedSite> SiteTable::site_of(SiteHandle site) const {
  return sites_[site].trace ? std::optional(describe({site}).front()) : std::nullopt;
}

std::vector<TracedSite> SiteTable::take_unexamined_sites(size_t count) {
  const auto handles = best_sites(count, [](const SiteSlot& site) {
    return site.is_examined ? 0 : site.level.live - kSmallestObservedLine + 1;
  });
  for (const SiteHandle handle : handles) sites_[handle].is_examined = true;
  return describe(handles);
}

int64_t SiteTable::own_bytes(const SiteSlot& site) const {
  return site.forks == forks_ ? site.level.live - site.inherited : 0;
}

[[gnu::noinline]] std::vector<PeakSite> SiteTable::list_peak_sites(Domain domain) const {
  constexpr size_t kSitesOfPeak = 64;
  const auto bytes = [&](const SiteSlot& site) {
    return lines_[site.line].domain == domain ? own_bytes(site) : 0;
  };
  // Imports have many sites, and need no line.
  const auto worth = [&](const SiteSlot& site) {
    return site.purpose.role == MemoryRole::kLibraries ? 0 : bytes(site);
  };
  std::vector<PeakSite> listed;
  for (const SiteHandle handle : best_sites(kSitesOfPeak, worth)) {
    const SiteSlot& site = sites_[handle];
    listed.push_back({site.purpose, bytes(site), site.blocks, lines_[site.line].id, site.trace});
  }
  return listed;
}

Anatomy SiteTable::anatomy_now(Domain domain) {
  Anatomy anatomy = anatomies_.anatomy_now(domain, live_bytes(domain));
  anatomy.sites = list_peak_sites(domain);
  return anatomy;
}

void SiteTable::note_fork() {
  ++forks_;
  anatomies_.restart_after_fork(live_bytes(Domain::host()));
}

std::optional<LineId> SiteTable::busiest_heap_line() const {
  const auto line = std::ranges::max_element(lines_, {}, &LineSlot::heap_traffic);
  return line == lines_.end() || line->heap_traffic == 0 ? std::nullopt : std::optional(line->id);
}

}  // namespace memvigil
