#include "report/overview.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "base/text.h"
#include "base/units.h"
#include "report/job_peak.h"
#include "report/signals.h"
#include "report/words.h"

namespace memvigil {

Overview::Overview(const Run& source)
    : run(source),
      summaries(summaries_of(run)),
      outcome(outcome_of(run.processes)),
      groups(group_findings(summaries)),
      findings(gather_incidents(groups)),
      lines(growth_by_line(run.sites)) {}

const ProcessSummary& Overview::main_summary() const {
  return *std::ranges::max_element(summaries, {}, [](const ProcessSummary& summary) {
    const SeriesSummary* series = summary.main_series();
    return std::tuple(!summary.workers, summary.lead().progress.steps > 0,
                      series != nullptr ? series->peak : 0);
  });
}

std::vector<Peak> Overview::peaks() const {
  std::vector<Peak> peaks = peaks_of_run(run.processes, main_summary().lead());
  // A larger batch may leak faster, so none is promised.
  const auto leaks = [](const FindingGroup& group) {
    return group.active() && group.worst().kind == Kind::kLeak;
  };
  for (Peak& peak : peaks) {
    if (std::ranges::any_of(findings, leaks)) peak.cost.reset();
  }
  if (findings.empty() || !findings[0].active() || !findings[0].worst().peak) return peaks;
  const Peak fatal = findings[0].worst().peak.value_or(Peak());
  std::erase_if(peaks, [&](const Peak& peak) { return peak.domain.is_device() == fatal.domain.is_device(); });
  peaks.insert(peaks.begin(), fatal);
  return peaks;
}

const ProcessSummary& Overview::focus() const {
  // A worker that the kernel chose is only a part of a job that does not fit.
  if (!findings.empty() && findings[0].worst().peak && findings[0].members.front().summary->workers)
    return main_summary();
  const auto charted = std::ranges::find_if(
      findings, [](const FindingGroup& group) { return !group.members.front().summary->series.empty(); });
  return charted == findings.end() ? main_summary() : *charted->members.front().summary;
}

std::string Overview::verdict() const {
  const int64_t alerts = std::ranges::count_if(findings, &FindingGroup::is_active_alert);
  if (alerts > 0)
    return cat(counted(alerts, "active finding"), alerts == 1 ? ": " : ", first: ", findings.front().title());
  const int64_t notes = std::ranges::count_if(findings, &FindingGroup::active);
  const std::string seen = !outcome.gaps.empty() ? cat("incomplete: ", printable(outcome.gaps.front()))
                           : notes > 0        ? cat("no alerts, but ", counted(notes, "note"), " of growth")
                           : findings.empty() ? "no findings"
                                              : cat("no active findings (", std::ssize(findings), " ended)");
  if (outcome.failed == nullptr) return cat(seen, outcome.is_over || !outcome.gaps.empty() ? "" : " so far");
  const int signal = outcome.failed->ending.value_or(Ending()).signal.value_or(0);
  return cat(signal == SIGTERM || signal == SIGINT ? "the job was ended; " : "the job failed; ", seen);
}

Tone Overview::tone() const {
  if (outcome.grade == Outcome::Grade::kFindings) return Tone::kBad;
  const bool has_note = !findings.empty() && findings.front().active();
  return has_note || outcome.failed != nullptr || !outcome.gaps.empty() ? Tone::kWarning : Tone::kGood;
}

std::string Overview::command() const { return printable(run.command); }

std::string Overview::extent() const {
  std::set<int> ranks;
  std::set<std::string_view> hosts;
  int64_t steps = 0;
  size_t trainers = 0;
  double seconds = 0;
  for (const ProcessRecord& process : run.processes) {
    if (process.identity.rank) ranks.insert(*process.identity.rank);
    hosts.insert(process.identity.host);
    trainers += process.progress.steps > 0 ? 1 : 0;
    steps = std::max(steps, process.progress.steps);
    seconds = std::max(seconds, process.identity.started - run.processes.front().identity.started +
                                    process.progress.seconds);
  }
  int64_t processes = 0;
  for (const ProcessSummary& summary : summaries) processes += summary.count;
  // A test suite or a sweep trains again and again, with ranks or without.
  const bool is_one_job = trainers <= std::max<size_t>(ranks.size(), 1);
  std::string text = cat(is_one_job ? "" : "up to ", steps > 0 ? cat(counted(steps, "step"), " in ") : "",
                         format_seconds(seconds));
  if (ranks.size() > 1 && is_one_job) {
    text += cat(", ", counted(std::ssize(ranks), "rank"));
  } else if (processes > 1) {
    text += cat(", ", counted(processes, "process", "es"));
  }
  return hosts.size() > 1 ? cat(text, " on ", counted(std::ssize(hosts), "host")) : text;
}

std::string Overview::ending() const {
  const ProcessRecord& top = outcome.failed != nullptr ? *outcome.failed : run.processes.front();
  const std::vector<Fate> fates = find_fates(run.processes);
  std::optional<size_t> first;
  for (size_t index = 0; outcome.failed != nullptr && index < fates.size(); ++index) {
    const ProcessRecord& process = run.processes[index];
    if (process.identity.rank && !is_worker(process) && ended_badly(process) &&
        fates[index].sender == nullptr &&
        (!first || last_sign_of_life(process) < last_sign_of_life(run.processes[*first])))
      first = index;
  }
  // Where a finding tells the cause, the order of the exits would only distract.
  if (!first || &run.processes[*first] == &top || outcome.grade == Outcome::Grade::kFindings)
    return describe_ending(top);
  const ProcessRecord& rank = run.processes[*first];
  return cat(describe_ending(top), "; the first to end was rank ", rank.identity.rank.value_or(0), ": ",
             describe_ending(rank));
}

std::string Overview::started() const { return iso_time(run.processes.front().identity.started); }

std::vector<std::string> Overview::gaps() const {
  constexpr size_t kMostGaps = 3;
  std::vector<std::string> gaps;
  const size_t first = outcome.grade == Outcome::Grade::kFindings ? 0 : 1;
  for (size_t index = first; index < std::min(outcome.gaps.size(), kMostGaps); ++index)
    gaps.push_back(cat("incomplete: ", printable(outcome.gaps[index])));
  std::map<std::string, int64_t> dropped;
  for (const ProcessRecord& process : run.processes) {
    for (const auto& [cause, count] : process.progress.dropped) {
      if (count > 0) dropped[printable(cause)] += std::min<int64_t>(count, INT32_MAX);
    }
  }
  if (!dropped.empty()) {
    gaps.push_back(cat("memvigil had no room or time for some events (",
                       absl::StrJoin(dropped, ", ", absl::PairFormatter(": ")), ')'));
  }
  return gaps;
}

}  // namespace memvigil
