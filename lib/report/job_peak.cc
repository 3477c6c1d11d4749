#include "report/job_peak.h"

#include <algorithm>

#include "record/fold.h"

namespace memvigil {
namespace {

const Peak* host_peak_of(const ProcessRecord& process) {
  const auto peak = std::ranges::find(process.peaks, Domain::host(), &Peak::domain);
  return peak == process.peaks.end() ? nullptr : &*peak;
}

bool was_running(const ProcessRecord& process, double time) {
  // An idle worker writes seldom, and one that is ended by signal leaves no ending.
  constexpr double kLongestSilence = 21;
  constexpr double kWriteInterval = 0.6;
  return process.identity.started <= time + 2 * kWriteInterval &&
         last_sign_of_life(process) >= time - (process.ending ? kWriteInterval : kLongestSilence);
}

bool is_alike(const PeakPart& one, const PeakPart& other) {
  return one.role == other.role && one.owner == other.owner &&
         is_same_place(blame_of(one.stack).value_or(Frame()), blame_of(other.stack).value_or(Frame()));
}

void add_part(Peak& sum, const PeakPart& part) {
  sum.bytes += part.bytes;
  const auto known =
      std::ranges::find_if(sum.parts, [&](const PeakPart& other) { return is_alike(part, other); });
  if (known == sum.parts.end()) return sum.parts.push_back(part);
  known->bytes += part.bytes;
  known->processes += part.owner.empty() ? 0 : 1;
}

// A worker that is short-lived leaves no peak of its own, but its parent has counted it.
void add_unrecorded_processes(Peak& peak, const ProcessRecord& main) {
  int64_t whole = 0;
  for (const HistoryPoint& point : main.history.points()) {
    if (const auto job = point.series.find("host.job"); job != point.series.end())
      whole = std::max(whole, job->second.high);
  }
  if (whole <= peak.bytes + peak.bytes / 10) return;
  add_part(peak, {.bytes = whole - peak.bytes, .owner = "few other processes"});
  std::ranges::stable_sort(peak.parts, std::greater(), &PeakPart::bytes);
}

}  // namespace

std::vector<const ProcessRecord*> sharers_of_limit(const std::vector<ProcessRecord>& processes,
                                                   const ProcessRecord& process, double seconds) {
  std::vector<const ProcessRecord*> sharers{&process};
  const auto& own = process.progress.oom_kills;
  for (const ProcessRecord& other : processes) {
    const auto& theirs = other.progress.oom_kills;
    if (&other != &process && other.identity.host == process.identity.host && other.identity.folded == 0 &&
        (!own || !theirs || own->counter == theirs->counter) &&
        was_running(other, process.identity.started + seconds))
      sharers.push_back(&other);
  }
  return sharers;
}

std::optional<Peak> sum_peaks(const std::vector<const ProcessRecord*>& sharers, int64_t limit) {
  std::vector<const ProcessRecord*> members = sharers;
  std::erase_if(members, [](const ProcessRecord* process) { return host_peak_of(*process) == nullptr; });
  if (members.empty()) return std::nullopt;
  const auto is_rank = [](const ProcessRecord* process) {
    return process->identity.rank && !is_worker(*process);
  };
  const int64_t ranks = std::max<int64_t>(std::ranges::count_if(members, is_rank), 1);
  // The largest tells of the step and the batch.
  const ProcessRecord* lead = *std::ranges::max_element(members, {}, [](const ProcessRecord* process) {
    return std::pair(!is_worker(*process), host_peak_of(*process)->bytes);
  });
  const Peak& leading = *host_peak_of(*lead);
  Peak sum = leading;
  sum.bytes = 0;
  sum.parts.clear();
  sum.room = limit;
  for (const ProcessRecord* process : members) {
    const std::string owner = is_worker(*process)             ? worker_kind(process->progress.label)
                              : ranks > 1 && is_rank(process) ? "rank"
                                                              : "";
    for (PeakPart part : host_peak_of(*process)->parts) {
      part.owner = owner;
      part.owner_role = process->progress.role;
      add_part(sum, part);
    }
  }
  std::ranges::stable_sort(sum.parts, std::greater(), &PeakPart::bytes);
  if (!sum.parts.empty() && is_worker(sum.parts[0].owner_role)) {
    sum.phase = kLoadingPhase;
    sum.pass.reset();
    sum.cost.reset();
    sum.step = lead->progress.steps + 1;
  }
  // Every rank is taken to run the same step.
  sum.gradients_to_come *= ranks;
  sum.optimizer_to_come *= ranks;
  if (sum.cost) {
    sum.cost->batch_bytes *= ranks;
    sum.cost->fixed_bytes *= ranks;
    for (const ProcessRecord* process : members) {
      if (process != lead && !is_rank(process)) sum.cost->fixed_bytes += host_peak_of(*process)->bytes;
    }
  }
  return sum;
}

std::vector<Peak> peaks_of_run(const std::vector<ProcessRecord>& processes, const ProcessRecord& main) {
  std::vector<Peak> peaks;
  if (const Peak* own = host_peak_of(main)) {
    const auto sharers = sharers_of_limit(processes, main, std::max(own->seconds, main.progress.seconds / 2));
    const auto limit = main.progress.limits.find(Domain::host().name());
    const bool is_shared = sharers.size() > 1 && limit != main.progress.limits.end();
    auto sum = is_shared ? sum_peaks(sharers, limit->second.bytes) : std::nullopt;
    // Peaks that pass the limit together, and harmed nobody, came one after another.
    const auto met_limit = [](const ProcessRecord* process) {
      return has_active_alert(*process, {"killed", "over_limit", "alloc_failed"});
    };
    if (sum && sum->bytes > limit->second.bytes && main.ending && std::ranges::none_of(sharers, met_limit))
      sum.reset();
    peaks.push_back(sum.value_or(*own));
    add_unrecorded_processes(peaks.back(), main);
  }
  const Peak* highest = nullptr;
  for (const ProcessRecord& process : processes) {
    for (const Peak& peak : process.peaks) {
      if (peak.domain.is_device() && (highest == nullptr || peak.bytes > highest->bytes)) highest = &peak;
    }
  }
  if (highest != nullptr) peaks.push_back(*highest);
  return peaks;
}

}  // namespace memvigil
