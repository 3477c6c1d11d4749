#include "report/merge.h"

#include <algorithm>
#include <span>
#include <tuple>

namespace memvigil {
namespace {

// The kernel's boot time, from which start times are reckoned, moves when the clock is adjusted.
constexpr double kStartTolerance = 1.5;

bool same_process(const Identity& earlier, const Identity& later) {
  // Containers may share a host name and repeat each other's pids.
  const bool ranks_differ = earlier.rank && later.rank && earlier.rank != later.rank;
  return earlier.host == later.host && earlier.pid == later.pid && !ranks_differ &&
         later.started - earlier.started < kStartTolerance;
}

void add_findings(ProcessRecord& process, std::vector<Finding> findings) {
  for (Finding& finding : findings) {
    while (std::ranges::count(process.findings, finding.id, &Finding::id) > 0) finding.id += '+';
    process.findings.push_back(std::move(finding));
  }
}

// exec gives back all memory, so whatever the earlier image suffered from is over.
void add_later_image(ProcessRecord& process, ProcessRecord later) {
  for (Finding& finding : process.findings) finding.active = false;
  add_findings(process, std::move(later.findings));
  later.findings = std::move(process.findings);
  process = std::move(later);
}

void add_launcher_view(ProcessRecord& process, ProcessRecord view) {
  add_findings(process, std::move(view.findings));
  if (view.ending) process.ending = view.ending;
  process.progress.seconds = std::max(process.progress.seconds, view.progress.seconds);
}

ProcessRecord merge_process(std::span<ProcessRecord> records) {
  std::ranges::stable_sort(records, {}, [](const ProcessRecord& record) {
    return std::tuple(record.identity.from_launcher, !record.identity.forked, record.ending.has_value(),
                      record.progress.seconds);
  });
  ProcessRecord process = std::move(records.front());
  for (ProcessRecord& record : records.subspan(1)) {
    if (record.identity.from_launcher) {
      add_launcher_view(process, std::move(record));
    } else {
      add_later_image(process, std::move(record));
    }
  }
  return process;
}

}  // namespace

std::vector<ProcessRecord> merge_records(std::vector<ProcessRecord> records) {
  std::ranges::stable_sort(records, {}, [](const ProcessRecord& record) {
    return std::tie(record.identity.host, record.identity.pid, record.identity.started);
  });
  std::vector<ProcessRecord> processes;
  for (auto first = records.begin(); first != records.end();) {
    const auto last = std::find_if_not(first + 1, records.end(), [&](const ProcessRecord& record) {
      return same_process(first->identity, record.identity);
    });
    processes.push_back(merge_process({first, last}));
    first = last;
  }
  std::ranges::stable_sort(processes, {},
                           [](const ProcessRecord& process) { return process.identity.started; });
  return processes;
}

}  // namespace memvigil
