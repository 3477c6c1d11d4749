#include "report/signals.h"

#include <map>
#include <ranges>

namespace memvigil {
namespace {

// Start times are in clock ticks, and a process begins to count a little after its start.
constexpr double kClockSlack = 1.5;

class ProcessIndex {
 public:
  explicit ProcessIndex(const std::vector<ProcessRecord>& processes) : processes_(processes) {
    for (size_t index = 0; index < processes.size(); ++index) {
      const Identity& identity = processes[index].identity;
      if (identity.folded > 0) continue;
      by_pid_.insert({{identity.host, identity.pid}, index});
      by_parent_.insert({{identity.host, identity.ppid}, index});
    }
  }

  // Pids repeat, so it is the last to have started by then. A group is taken to be its leader's family.
  std::vector<size_t> targets_of(const ProcessRecord& witness, int pid, double time) const {
    std::vector<size_t> targets;
    const auto [first, last] = by_pid_.equal_range({witness.identity.host, std::abs(pid)});
    for (const auto& [key, index] : std::ranges::subrange(first, last)) {
      if (processes_[index].identity.started <= time + kClockSlack) targets = {index};
    }
    for (size_t next = 0; pid < 0 && next < targets.size() && targets.size() < processes_.size(); ++next) {
      const auto [begin, end] =
          by_parent_.equal_range({witness.identity.host, processes_[targets[next]].identity.pid});
      for (const auto& [key, index] : std::ranges::subrange(begin, end)) targets.push_back(index);
    }
    return targets;
  }

 private:
  const std::vector<ProcessRecord>& processes_;
  std::multimap<std::pair<std::string_view, int>, size_t> by_pid_;
  std::multimap<std::pair<std::string_view, int>, size_t> by_parent_;
};

}  // namespace

std::vector<Fate> find_fates(const std::vector<ProcessRecord>& processes) {
  const ProcessIndex index(processes);
  std::vector<Fate> fates;
  for (const ProcessRecord& process : processes)
    fates.push_back(
        {process.ending ? process.ending->signal : std::nullopt, nullptr, 0, last_sign_of_life(process)});
  for (const bool is_sent : {false, true}) {
    for (const ProcessRecord& witness : processes) {
      for (const SignalEvent& event : witness.signals) {
        if (event.is_sent != is_sent) continue;
        const double time = witness.identity.started + event.seconds;
        for (const size_t target : index.targets_of(witness, event.pid, time)) {
          Fate& fate = fates[target];
          if (!is_sent) {
            fate.died_of = event.signal;
            fate.at = time;
          } else if (&processes[target] != &witness && fate.died_of.value_or(event.signal) == event.signal &&
                     !(fate.died_of && fate.at < time && !processes[target].identity.from_launcher)) {
            fate.sender = &witness;
            fate.sent = event.signal;
          }
        }
      }
    }
  }
  return fates;
}

void add_reaped_endings(std::vector<ProcessRecord>& processes) {
  const std::vector<Fate> fates = find_fates(processes);
  for (size_t index = 0; index < processes.size(); ++index) {
    if (!processes[index].ending && fates[index].died_of)
      processes[index].ending = {.signal = fates[index].died_of};
  }
}

}  // namespace memvigil
