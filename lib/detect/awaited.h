#pragma once

#include <set>
#include <vector>

#include "detect/disagreement.h"
#include "detect/remote_tasks.h"
#include "model/threads.h"

namespace memvigil {

// All that could be seen of a run when one of its processes stalled.
struct StallScene {
  ProcessView own;
  std::vector<ProcessView> others;
  bool all_were_read = true;  // in a very large run, only one process reads every answer
  std::vector<Descendant> descendants;
  int world_size = 0;
};

// Who waits for whom. The pointers lead into the scene.
struct Awaited {
  std::vector<const ProcessView*> absent_ranks;  // not in the collective
  std::set<int> silent_ranks;                    // dead, stopped, or writing to another directory
  std::set<int> waiting_ranks;                   // in a collective, which this process is not
  const ProcessView* first_waiting = nullptr;
  std::optional<Disagreement> disagreement;
  std::optional<Shortfall> shortfall;
  std::vector<TaskView> tasks;  // a loader's workers count as in one while they fetch
  std::vector<const Descendant*> dead_children;
  std::vector<const Descendant*> stopped_children;
  std::vector<const Descendant*> other_children;  // which did not answer
  bool is_alone = false;                          // no thread or child is left that could wake it
};

Awaited find_awaited(const StallScene& scene);

bool has_training_child(const StallScene& scene);

// A forked process that waits for a lock or to be woken, and has no other thread that could end the wait.
bool is_stranded_by_fork(const ProcessView& process);

bool is_same_stack(const Stack& one, const Stack& other);

bool may_await_a_child(Wait wait);
// Those that have failed, and are not yet reaped.
std::vector<Descendant> dead_among(std::vector<Descendant> children);
// A rank's children inherit its RANK, and would pass for it.
void label_helpers(StallScene& scene);

}  // namespace memvigil
