#pragma once

#include <set>
#include <string>
#include <vector>

#include "report/process_summaries.h"

namespace memvigil {

// The same finding, in however many processes.
struct FindingGroup {
  struct Member {
    const ProcessSummary* summary;
    const ProcessRecord* process;
    const Finding* finding;
  };

  std::vector<Member> members;  // the worst first
  std::set<int> ranks;
  std::string who;  // "pid 4711", "ranks 0-63", "12 loader workers, ranks 0-3"
  std::string odd;  // the rank that differs from the others, if one does

  const Finding& worst() const { return *members.front().finding; }
  bool active() const { return worst().active; }
  bool is_active_alert() const { return worst().is_active_alert(); }
  // "leak", "leak (note)" or "leak (ended)"
  std::string heading() const;

  // "leak at train.py:41 in fit"
  std::string title() const;

  // The worst finding, with a note of the odd rank.
  Finding annotated() const;
};

// The most urgent first. They point into `summaries`.
std::vector<FindingGroup> group_findings(const std::vector<ProcessSummary>& summaries);

}  // namespace memvigil
