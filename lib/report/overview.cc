#include "report/overview.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "base/units.h"
#include "report/job_peak.h"
#include "report/words.h"

namespace memvigil {

Overview::Overview(const Run& source)
    : run(source),
      summaries(summaries_of(run)),
      findings(group_findings(summaries)),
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
  if (const int64_t notes = std::ranges::count_if(findings, &FindingGroup::active); notes > 0)
    return cat("no alerts, but ", counted(notes, "note"), " of growth");
  return findings.empty() ? "no findings" : cat("no active findings (", std::ssize(findings), " ended)");
}

Tone Overview::tone() const {
  if (findings.empty() || !findings.front().active()) return Tone::kGood;
  return findings.front().is_active_alert() ? Tone::kBad : Tone::kWarning;
}

std::string Overview::command() const { return printable(run.command); }

std::string Overview::extent() const {
  std::set<int> ranks;
  std::set<std::string_view> hosts;
  int64_t steps = 0;
  double seconds = 0;
  for (const ProcessRecord& process : run.processes) {
    if (process.identity.rank) ranks.insert(*process.identity.rank);
    hosts.insert(process.identity.host);
    steps = std::max(steps, process.progress.steps);
    seconds = std::max(seconds, process.identity.started - run.processes.front().identity.started +
                                    process.progress.seconds);
  }
  int64_t processes = 0;
  for (const ProcessSummary& summary : summaries) processes += summary.count;
  std::string text = cat(steps > 0 ? cat(counted(steps, "step"), " in ") : "", format_seconds(seconds));
  if (ranks.size() > 1) {
    text += cat(", ", counted(std::ssize(ranks), "rank"));
  } else if (processes > 1) {
    text += cat(", ", counted(processes, "process", "es"));
  }
  return hosts.size() > 1 ? cat(text, " on ", counted(std::ssize(hosts), "host")) : text;
}

std::string Overview::ending() const { return describe_ending(run.processes.front()); }

std::string Overview::started() const { return iso_time(run.processes.front().identity.started); }

std::string Overview::gaps() const {
  const auto has_fault = [](const ProcessRecord& process) { return !process.fault.empty(); };
  if (const auto passive = std::ranges::find_if(run.processes, has_fault); passive != run.processes.end())
    return cat("this record is incomplete, since memvigil was ", printable(passive->fault));
  std::map<std::string, int64_t> dropped;
  for (const ProcessRecord& process : run.processes) {
    for (const auto& [cause, count] : process.progress.dropped) {
      if (count > 0) dropped[printable(cause)] += std::min<int64_t>(count, INT32_MAX);
    }
  }
  if (dropped.empty()) return "";
  return cat("memvigil had no room or time for some events (",
             absl::StrJoin(dropped, ", ", absl::PairFormatter(": ")), ')');
}

}  // namespace memvigil
