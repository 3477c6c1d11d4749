#pragma once

#include <cstdint>

#include "detect/python_loop_index.h"
#include "model/site.h"

// A job that has left its training loop owes no further step, however long it idles.
namespace memvigil {

enum class LoopPosition : uint8_t {
  kOutside,
  kUncertain,     // it may be either, or it is in an endless loop that trains now and then
  kBetweenTasks,  // in a process that takes its steps when another asks it to
  kOuterLoop,     // in a loop around the training loop, such as that over epochs
  kTrainingLoop,
};

// The frames that show what the job is about: the user's, or else those of installed packages.
Stack job_frames(const Stack& stack);

// Where a thread is now, given its stack when it last took a step or armed training.
LoopPosition find_position(const Stack& then, const Stack& now, const LoopIndexes& indexes);

// Whether any of the user's frames is within a loop that has an end.
bool is_in_counted_loop(const Stack& stack, const LoopIndexes& indexes);

// Whether the user's innermost line runs only once in the process, as `model.fit(x, y)` in a script does:
// no loop leads to it, and each function on the way is called by name. False where that cannot be told.
bool runs_only_once(const Stack& stack, const LoopIndexes& indexes);

// The calls that lead from the start of the script or process to the user's innermost line.
Stack calls_to_user_line(const Stack& stack);

// Whether a loop may make one of these calls again. True where that cannot be told.
bool may_repeat(const Stack& calls, const LoopIndexes& indexes);

// Whether it is fetching a batch from a PyTorch loader, or running a module.
bool is_handling_a_batch(const Stack& stack);

}  // namespace memvigil
