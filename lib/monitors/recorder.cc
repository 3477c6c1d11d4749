#include "monitors/recorder.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "intake/block_tracking.h"
#include "intake/java_events.h"
#include "intake/signal_events.h"
#include "track/tracker.h"

namespace memvigil {
namespace {

constexpr double kRecordInterval = 0.5;
constexpr size_t kRecordedSites = 12;
constexpr const char* kResidentSeries = "host.resident";

int64_t live_bytes_of(const Progress& progress) {
  int64_t live = 0;
  for (const auto& [series, bytes] : progress.bytes) live += contains(series, ".") ? 0 : bytes;
  return live;
}

// Within a step live bytes swing widely, so only a new high is news.
bool has_grown(int64_t live, int64_t high) { return live > high + std::max(high / 16, 4 * kMiB); }

// A line's memory may be spread over hundreds of stacks. The rest of them are one site, which ends at the
// line.
void add_rest_of_lines(std::vector<Site>& sites, const std::vector<TracedSite>& traced) {
  for (size_t index = 0; index < traced.size(); ++index) {
    Site rest = sites[index];
    rest.stack.erase(rest.stack.begin(), std::ranges::find_if(rest.stack, &Frame::user));
    if (traced[index].unlisted_live_bytes < kMiB || rest.stack.empty()) continue;
    rest.id ^= 1;
    rest.live_bytes = traced[index].unlisted_live_bytes;
    rest.grown_bytes = traced[index].unlisted_grown_bytes;
    sites.push_back(std::move(rest));
  }
}

}  // namespace

void Recorder::observe(const Observation& observation) {
  HistoryPoint point{observation.moment.step, observation.moment.seconds, observation.phase};
  for (const DomainLevel& level : observation.domains) {
    if (!level.domain.counts_items()) point.series[level.domain.name()] = {level.floor, level.peak};
  }
  host_peak_ = std::max(host_peak_, observation.domains.front().peak);
  point.series[kResidentSeries] = {observation.kernel.resident_floor, observation.kernel.resident_peak};
  if (observation.kernel.copied > 0)
    point.series["host.copied"] = {observation.kernel.copied, observation.kernel.copied};
  for (const auto& [name, bytes] : context_.extra_series) point.series[name] = {bytes, bytes};
  if (point_) {
    point_->absorb(point);
  } else {
    point_ = std::move(point);
  }
  // A short run keeps every step.
  if (observation.at_step && points_added_ < History::kMaxPoints * 3 / 4) close_point();
}

void Recorder::close_point() {
  if (!point_) return;
  last_point_ = *std::exchange(point_, std::nullopt);
  outputs_.writer.encoder().add_point(last_point_);
  ++points_added_;
}

// The sites are read between observations, and no site may exceed the history's total.
void Recorder::add_new_highs(const Progress& progress) {
  for (const auto& [series, bytes] : progress.bytes) {
    const auto& known = (point_ ? *point_ : last_point_).series;
    if (contains(series, ".") || !has_grown(bytes, known.contains(series) ? known.at(series).high : 0))
      continue;
    if (!point_) point_ = last_point_;
    point_->seconds = progress.seconds;
    point_->series[series].high = bytes;
  }
}

void Recorder::review() {
  // What the sites had gained by then was the job's loading.
  const bool first_steps = context_.steps.taken > 0 && !std::exchange(has_stepped_, true);
  if (first_steps) sites_due_ = 0;
  // A finding brings the history up to date, and the progress must not lag behind that.
  const size_t findings = context_.findings.all().size();
  if (std::exchange(findings_recorded_, findings) != findings) context_.wants_record = true;
  if (std::exchange(context_.wants_record, false) || context_.now >= record_due_ || first_steps)
    record(false);
}

// A quick job may have done all its growing since the last write.
void Recorder::conclude() {
  if (!has_stepped_) return;
  const Progress now = progress();
  if (has_grown(live_bytes_of(now), live_at_sites_)) record_sites(now, false);
}

Progress Recorder::progress_so_far(const StepState& steps, double now, const ProcessMemory& memory) {
  Progress progress{now, steps.step, steps.source, steps.phase, steps.label};
  progress.bytes[kResidentSeries] = memory.resident;
  progress.bytes["shm.resident"] = memory.shared;
  progress.planned_steps = steps.planned_steps;
  progress.role = steps.role;
  const LockedTracker tracker;
  for (const Domain domain : tracker->sites.domains())
    progress.bytes[domain.name()] = tracker->sites.live_bytes(domain);
  return progress;
}

Progress Recorder::progress() const {
  Progress progress = progress_so_far(context_.steps, context_.now, context_.gauges.memory());
  progress.bytes.insert(context_.extra_series.begin(), context_.extra_series.end());
  progress.oom_kills = context_.gauges.read_oom_kills();
  progress.gpus = context_.gpus;
  progress.headroom = context_.gauges.fatal_headroom();
  for (const auto& [domain, verdict] : context_.verdicts) {
    if (!domain.counts_items()) progress.kept[domain.name()] = std::llround(verdict.kept);
  }
  const auto count_dropped = [&](const char* what, int64_t count) {
    if (count > 0) progress.dropped[what] = count;
  };
  if (const auto heap = java_heap_limit()) progress.limits[kJavaHeapLimit] = {*heap, "-Xmx"};
  count_dropped("alerts", outputs_.console.queue().dropped());
  count_dropped("writes", outputs_.writer.queue().dropped());
  count_dropped("callbacks", outputs_.callbacks.dropped());
  const LockedTracker tracker;
  for (const Domain domain : tracker->sites.domains()) {
    if (const auto limit = context_.gauges.smallest_limit(domain)) progress.limits[domain.name()] = *limit;
  }
  count_dropped("mappings", tracker->mappings.dropped());
  return progress;
}

void Recorder::record_sites(const Progress& progress, bool force) {
  const int64_t live = live_bytes_of(progress);
  const bool grown = has_grown(live, live_at_sites_);
  // A steady job's sites change only by the sampler's draws, and naming them is most of what it then costs.
  const double due = context_.gauges.is_steady() ? sites_due_ + std::min(sites_due_, 270.0) : sites_due_;
  const bool is_repeat = std::exchange(awaits_names_, false);
  if (!force && ((!grown && !is_repeat && context_.now < due) || python_is_finalizing())) return;
  live_at_sites_ = grown ? live : std::max(live, live_at_sites_ - live_at_sites_ / 8);
  sites_due_ = context_.now + std::clamp(context_.now / 4, 2.0, 30.0);
  context_.find_wrappers(NamingEffort::kRoutine);
  const auto traced = LockedTracker()->sites.leading_sites(kRecordedSites);
  std::vector<Site> sites = context_.name_sites(traced, NamingEffort::kRoutine);
  add_rest_of_lines(sites, traced);
  outputs_.writer.encoder().set_sites(std::move(sites));
  awaits_names_ = !is_repeat && context_.code.is_behind();
}

void Recorder::record_peaks(bool at_exit) {
  if (auto peaks = peaks_.read_if_changed(at_exit)) outputs_.writer.encoder().set_peaks(std::move(*peaks));
}

void Recorder::record_events() {
  if (std::exchange(context_.standstill_has_changed, false))
    outputs_.writer.encoder().set_standstill(context_.standstill);
  for (const SignalEvent& event : take_signal_events()) outputs_.writer.encoder().add_signal(event);
}

void Recorder::record_end() {
  record_events();
  record_peaks(true);
  close_point();
  outputs_.writer.encoder().set_progress(progress());
  outputs_.writer.commit();
}

void Recorder::record(bool force_sites) {
  record_due_ = context_.now + kRecordInterval;
  if (force_sites) context_.code.want_thread();
  Progress now = progress();
  add_new_highs(now);
  close_point();
  const auto budget = context_.gauges.tightest_budget(Domain::host());
  const int64_t high = std::max(std::exchange(host_peak_, 0), now.bytes.at(Domain::host().name()));
  if (budget) set_burst_alarm(high, budget->headroom());
  record_sites(now, force_sites);
  record_peaks(false);
  record_events();
  outputs_.writer.encoder().set_progress(std::move(now));
  outputs_.writer.commit();
}

}  // namespace memvigil
