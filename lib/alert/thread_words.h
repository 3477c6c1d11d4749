#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/finding.h"
#include "model/threads.h"

namespace memvigil {

// "waiting for a lock", "asleep"
std::string_view describe_wait(Wait wait);
std::string describe_wait(Wait wait, const Stack& stack);
// "asleep at train.py:28 in train"
std::string describe_whereabouts(const ThreadView& thread);

// "rank 1 (pid 4712)", "loader worker 0 (pid 4713)", "pid 4714"
std::string describe_view(const ProcessView& process);

// Joins threads with equal stacks. Those in the user's code come first, and those with no frames last.
// The thread `without` is left out.
std::vector<ThreadGroup> group_threads(const std::vector<const ProcessView*>& processes,
                                       const ThreadView* without = nullptr);

// A few lines for each of the first groups, and one for all that have no frames. A stack that has been
// `shown` is not repeated.
std::vector<Note> summarize_threads(const std::vector<ThreadGroup>& groups, const Stack& shown);

// "14 threads without frames: 12 waiting to be woken, 2 polling". Empty if there are none.
std::string describe_frameless(const std::vector<ThreadGroup>& groups);

}  // namespace memvigil
