#include "verdict/outcome.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "base/units.h"

namespace memvigil {
namespace {

// Those whose ending is the job's: what each launcher started, else the first, and trainers beside it.
std::vector<const ProcessRecord*> top_processes(const std::vector<ProcessRecord>& processes) {
  std::vector<const ProcessRecord*> launched;
  std::vector<const ProcessRecord*> parentless;
  std::set<std::pair<std::string_view, int>> seen;
  for (const ProcessRecord& process : processes) {
    const Identity& identity = process.identity;
    if (identity.from_launcher) launched.push_back(&process);
    if (seen.empty() || (process.progress.steps > 0 && !seen.contains({identity.host, identity.ppid})))
      parentless.push_back(&process);
    seen.emplace(identity.host, identity.pid);
  }
  return launched.empty() ? parentless : launched;
}

// A job that hangs is often ended before the patience for a stall is spent. Zero if it stepped to the last.
double overdue_seconds(const ProcessRecord& process, bool was_asked_to_end) {
  constexpr double kOverdueSteps = 10;
  constexpr double kLeastOverdueSeconds = 10;
  const std::vector<HistoryPoint>& points = process.history.points();
  if (points.empty() || points.back().step <= 0) return 0;
  // One that exits on being asked to has stood still, and not been at work on something else.
  const bool stood_still = was_asked_to_end && process.standstill && process.standstill->is_overdue;
  if (process.ending && !process.ending->signal && !stood_still) return 0;
  const auto first = std::ranges::find_if(points, [](const HistoryPoint& point) { return point.step > 0; });
  const auto last = std::ranges::find(points, points.back().step, &HistoryPoint::step);
  const double usual = last->step > first->step
                           ? (last->seconds - first->seconds) / static_cast<double>(last->step - first->step)
                           : last->seconds;
  const double quiet = process.progress.seconds - last->seconds;
  const bool had_stalled = stood_still && std::ranges::any_of(process.findings, [&](const Finding& finding) {
                             return finding.kind == Kind::kStall && finding.seconds >= last->seconds;
                           });
  return had_stalled || quiet > std::max(kOverdueSteps * usual, kLeastOverdueSeconds) ? quiet : 0;
}

}  // namespace

Outcome outcome_of(const std::vector<ProcessRecord>& processes) {
  Outcome outcome;
  bool was_asked_to_end = false;
  for (const ProcessRecord* top : top_processes(processes)) {
    was_asked_to_end = was_asked_to_end || (top->ending && top->ending->asked_by);
    if (outcome.failed == nullptr && ended_badly(*top)) outcome.failed = top;
    outcome.is_over = outcome.is_over && top->ending;
  }
  bool has_alert = false;
  double overdue = 0;
  for (const ProcessRecord& process : processes) {
    has_alert = has_alert || std::ranges::any_of(process.findings, &Finding::is_active_alert);
    if (!process.fault.empty() && std::ranges::count(outcome.gaps, process.fault) == 0)
      outcome.gaps.push_back(process.fault);
    if (!is_worker(process)) overdue = std::max(overdue, overdue_seconds(process, was_asked_to_end));
  }
  if (!has_alert && (outcome.failed != nullptr || was_asked_to_end) && overdue > 0)
    outcome.gaps.push_back(
        cat("it took no step in its last ", format_seconds(overdue), ", and may have hung"));
  using enum Outcome::Grade;
  outcome.grade = has_alert                                   ? kFindings
                  : outcome.failed != nullptr                 ? kFailed
                  : !outcome.gaps.empty() || !outcome.is_over ? kIncomplete
                                                              : kClean;
  return outcome;
}

void end_handled_failures(std::vector<ProcessRecord>& processes) {
  const Outcome outcome = outcome_of(processes);
  if (outcome.failed != nullptr || !outcome.is_over) return;
  // A script that only goes on to `exit 0` leaves no readings, and does not undo its trainer's death.
  double worked_until = 0;
  for (const ProcessRecord& process : processes) {
    if (process.ending && !ended_badly(process) && !process.progress.bytes.empty() && !is_worker(process))
      worked_until = std::max(worked_until, last_sign_of_life(process));
  }
  for (ProcessRecord& process : processes) {
    // An absurd size is a bug even where the process itself got over it.
    const bool died = !process.ending || ended_badly(process);
    for (Finding& finding : process.findings) {
      if (finding.kind == Kind::kAllocFailed || (finding.kind == Kind::kOversized && died) ||
          (finding.kind == Kind::kKilled && last_sign_of_life(process) < worked_until))
        finding.active = false;
    }
  }
}

bool fails_on(std::vector<ProcessRecord> processes, const std::vector<std::string>& kinds) {
  end_handled_failures(processes);
  return std::ranges::any_of(processes,
                             [&](const ProcessRecord& process) { return has_active_alert(process, kinds); });
}

}  // namespace memvigil
