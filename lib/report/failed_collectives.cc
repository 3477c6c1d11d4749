#include "report/failed_collectives.h"

#include <algorithm>
#include <csignal>

#include "alert/ranks.h"
#include "alert/stall_words.h"
#include "base/text.h"
#include "report/signals.h"
#include "verdict/outcome.h"

namespace memvigil {
namespace {

// By an exception or by the watchdog's abort, and not at the launcher's word.
bool has_failed(const ProcessRecord& process, const Fate& fate) {
  return process.identity.rank && !is_worker(process) && ended_badly(process) && fate.sender == nullptr &&
         fate.died_of.value_or(SIGABRT) == SIGABRT;
}

bool waited_for_ranks(const ProcessRecord& process) {
  if (!process.standstill) return false;
  const ProcessView& view = process.standstill->view;
  return is_for_ranks(view.threads.front().wait) ||
         std::ranges::any_of(view.collectives, [](const CollectiveLog& log) { return log.unfinished > 0; });
}

}  // namespace

void add_failed_collective(std::vector<ProcessRecord>& processes) {
  const std::vector<Fate> fates = find_fates(processes);
  ProcessRecord* first = nullptr;
  for (size_t index = 0; index < processes.size(); ++index) {
    ProcessRecord& process = processes[index];
    if (has_active_alert(process, {"stall", "alloc_failed", "oversized"})) return;
    const bool has_died = process.identity.rank && !is_worker(process) && fates[index].sender == nullptr &&
                          fates[index].died_of && !has_failed(process, fates[index]);
    // The collectives then only failed for want of that rank.
    if (has_died || (has_failed(process, fates[index]) && !waited_for_ranks(process))) return;
    if (has_failed(process, fates[index]) &&
        (first == nullptr || last_sign_of_life(process) < last_sign_of_life(*first)))
      first = &process;
  }
  if (first == nullptr || !first->standstill) return;

  StallScene scene{first->standstill->view};
  std::set<int> finished;
  int64_t steps_of_finished = 0;
  for (const ProcessRecord& other : processes) {
    if (&other == first || !other.identity.rank || is_worker(other) ||
        other.identity.job != first->identity.job)
      continue;
    if (other.ending && !ended_badly(other) && other.progress.steps > 0) {
      finished.insert(*other.identity.rank);
      steps_of_finished = std::max(steps_of_finished, other.progress.steps);
    } else if (other.standstill) {
      scene.others.push_back(other.standstill->view);
    }
  }
  const Awaited awaited = find_awaited(scene);
  if (!awaited.disagreement && awaited.absent_ranks.empty() && finished.empty()) return;
  Finding finding{.id = cat(first->identity.host, ':', first->identity.pid, kFailedCollective),
                  .kind = Kind::kStall,
                  .step = first->progress.steps > 0 ? std::optional(first->progress.steps) : std::nullopt,
                  .seconds = first->progress.seconds};
  word_failed_collective(scene, awaited, finding);
  if (!finished.empty() && !awaited.disagreement)
    finding.notes.push_back(
        {"gone", cat(describe_ranks(finished), " exited with status 0, after step ", steps_of_finished)});
  first->findings.push_back(std::move(finding));
}

}  // namespace memvigil
