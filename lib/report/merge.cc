#include "report/merge.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <tuple>

namespace memvigil {
namespace {

// The kernel's boot time, from which start times are reckoned, moves when the clock is adjusted.
constexpr double kStartTolerance = 1.5;

bool same_process(const Identity& earlier, const Identity& later) {
  const bool ranks_differ = earlier.rank && later.rank && earlier.rank != later.rank;
  return !ranks_differ && earlier.folded == 0 && later.folded == 0 &&
         later.started - earlier.started < kStartTolerance;
}

void add_findings(ProcessRecord& process, std::vector<Finding> findings) {
  std::set<std::string> ids;
  for (const Finding& finding : process.findings) ids.insert(finding.id);
  for (Finding& finding : findings) {
    while (!ids.insert(finding.id).second) finding.id += '+';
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

}  // namespace

std::vector<std::vector<std::filesystem::path>> group_by_process(std::vector<FileHeader> files) {
  std::ranges::stable_sort(files, {}, [](const FileHeader& file) {
    return std::tie(file.identity.started, file.identity.rank, file.identity.host, file.identity.pid);
  });
  std::vector<std::vector<std::filesystem::path>> groups;
  // Containers may share a host name and repeat each other's pids, so one key may have several processes.
  std::multimap<std::pair<std::string_view, int>, std::pair<const Identity*, size_t>> known;
  for (const FileHeader& file : files) {
    const std::pair<std::string_view, int> key(file.identity.host, file.identity.pid);
    const auto [first, last] = known.equal_range(key);
    auto entry = std::find_if(
        first, last, [&](const auto& other) { return same_process(*other.second.first, file.identity); });
    if (entry == last) {
      entry = known.emplace(key, std::pair(&file.identity, groups.size()));
      groups.emplace_back();
    }
    groups[entry->second.second].push_back(file.path);
  }
  return groups;
}

ProcessRecord merge_process(std::vector<ProcessRecord> records) {
  std::ranges::stable_sort(records, {}, [](const ProcessRecord& record) {
    return std::tuple(record.identity.from_launcher, !record.identity.forked, record.ending.has_value(),
                      record.progress.seconds);
  });
  ProcessRecord process = std::move(records.front());
  for (ProcessRecord& record : std::span(records).subspan(1)) {
    if (record.identity.from_launcher) {
      add_launcher_view(process, std::move(record));
    } else {
      add_later_image(process, std::move(record));
    }
  }
  return process;
}

}  // namespace memvigil
