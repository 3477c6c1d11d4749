#pragma once

#include <vector>

#include "detect/loop_position.h"
#include "model/threads.h"

// Jobs whose processes run tasks for each other: a pool's, or actors.
namespace memvigil {

// Whether the thread runs the user's script itself.
bool is_in_script(const ThreadView& thread);

// What a thread of a process that has no script is doing for the user.
Task task_of(const ThreadView& thread, const LoopIndexes& indexes);
// Whether it would wake again and again though nothing happened.
bool is_in_while_loop(const Stack& stack, const LoopIndexes& indexes);

// Whether only another process can be expected to end such a wait.
bool may_await_a_task(Wait wait);

struct TaskView {
  const ProcessView* process = nullptr;
  const ThreadView* thread = nullptr;
};

// Those that are surely inside a task. If there are none, those that poll for something.
std::vector<TaskView> find_tasks(const std::vector<ProcessView>& processes);

// The script that waits for a result. Null if it does anything else.
const ProcessView* find_waiting_script(const std::vector<ProcessView>& processes);

// How much longer these processes must go on as they are for the job to count as still. 0 if it is.
double seconds_until_still(const std::vector<ProcessView>& processes, double patience);

}  // namespace memvigil
