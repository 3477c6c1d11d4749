#include "detect/remote_tasks.h"

#include <algorithm>

#include "base/text.h"
#include "detect/stall_rules.h"

namespace memvigil {
namespace {

// The loops around the user's innermost line, and around the calls that lead to it.
std::vector<const PythonLoopIndex::Statement*> loops_of(const Stack& stack, const LoopIndexes& indexes) {
  std::vector<const PythonLoopIndex::Statement*> loops;
  for (const Frame& frame : job_frames(stack)) {
    if (const auto index = indexes.find(frame.file); frame.user && index != indexes.end())
      std::ranges::copy(index->second.loops_around(frame.line), std::back_inserter(loops));
  }
  return loops;
}

// What lies beyond the job answers in its own time.
bool waits_on_the_outside(Wait wait) {
  return wait == Wait::kSleep || wait == Wait::kSocket || wait == Wait::kPoll || wait == Wait::kPipe ||
         wait == Wait::kDisk || wait == Wait::kJoin || wait == Wait::kUnknown;
}

bool is_asked_for_work(const ProcessView& process) {
  return process.role != ProcessRole::kLoaderWorker && !process.threads.empty();
}

}  // namespace

bool is_in_script(const ThreadView& thread) {
  const auto outermost = std::ranges::find_if(thread.stack.rbegin(), thread.stack.rend(), &Frame::user);
  if (outermost == thread.stack.rend()) return false;
  const Stack frames = job_frames(thread.stack);
  if (!frames.empty() && frames.back().user && frames.back().function == "<module>") return true;
  // A package's command is called from a stub, or by `python -m`.
  return std::all_of(thread.stack.rbegin(), outermost,
                     [](const Frame& frame) {
                       return frame.function == "<module>" || contains(frame.file, "runpy");
                     }) &&
         outermost != thread.stack.rbegin();
}

bool may_await_a_task(Wait wait) {
  return may_be_signal(wait) || wait == Wait::kPipe || wait == Wait::kSocket || wait == Wait::kPoll ||
         wait == Wait::kJoin;
}

bool is_in_while_loop(const Stack& stack, const LoopIndexes& indexes) {
  const auto loops = loops_of(stack, indexes);
  return !loops.empty() && loops.front()->block != PythonLoopIndex::Block::kFor;
}

Task task_of(const ThreadView& thread, const LoopIndexes& indexes) {
  const Stack frames = job_frames(thread.stack);
  if (frames.empty() || !frames.front().user || frames.front().language != Language::kPython ||
      is_in_script(thread) || thread.wait == Wait::kServing || thread.wait == Wait::kInput)
    return Task::kNone;
  const auto index = indexes.find(frames.front().file);
  if (index == indexes.end()) return Task::kInside;
  const auto loops = index->second.loops_around(frames.front().line);
  if (loops.empty()) return Task::kInside;
  // `while True: job = jobs.get()` and `for job in iter(jobs.get, None)` wait for a task.
  const bool is_endless = loops.front()->block == PythonLoopIndex::Block::kForever;
  const bool takes_next = loops.front() == index->second.statement_at(frames.front().line);
  if ((is_endless || takes_next) && (may_await_a_task(thread.wait) || thread.wait == Wait::kLock))
    return Task::kNone;
  return is_endless && thread.wait == Wait::kSleep ? Task::kPolling : Task::kInside;
}

std::vector<TaskView> find_tasks(const std::vector<ProcessView>& processes) {
  for (const Task wanted : {Task::kInside, Task::kPolling}) {
    std::vector<TaskView> tasks;
    for (const ProcessView& process : processes) {
      for (const ThreadView& thread : process.threads) {
        if (thread.task == wanted && is_asked_for_work(process)) tasks.push_back({&process, &thread});
      }
    }
    if (!tasks.empty()) return tasks;
  }
  return {};
}

const ProcessView* find_waiting_script(const std::vector<ProcessView>& processes) {
  const auto script = std::ranges::find_if(processes, [](const ProcessView& process) {
    return is_asked_for_work(process) && is_in_script(process.threads.front()) &&
           may_await_a_task(process.threads.front().wait);
  });
  return script == processes.end() ? nullptr : &*script;
}

double seconds_until_still(const std::vector<ProcessView>& processes, double patience) {
  const Pace pace{patience};
  double left = 0;
  for (const ProcessView& process : processes) {
    if (!is_asked_for_work(process)) continue;
    if (process.idle_seconds && !may_spin(process.threads.front().wait))
      left = std::max(left, patience - *process.idle_seconds);
    for (const ThreadView& thread : process.threads) {
      // It was first seen so when the patience ran out.
      if (thread.task == Task::kInside && waits_on_the_outside(thread.wait))
        left = std::max(left, stall_rules::kForStorage.seconds(pace) - patience - thread.still_seconds);
    }
  }
  return left;
}

}  // namespace memvigil
