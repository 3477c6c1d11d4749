#pragma once

#include <string>
#include <vector>

#include "model/budget.h"

namespace memvigil {

// Whether the job is near a limit on its processes and threads, so that one of memvigil's might be the one
// that it lacks.
bool tasks_are_scarce();

// The limits on a process with `own` threads, in the cgroups that find_own_task_cgroups() gives.
std::vector<Budget> read_thread_budgets(const std::vector<std::string>& cgroups, int64_t own);

}  // namespace memvigil
