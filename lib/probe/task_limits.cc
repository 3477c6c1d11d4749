#include "probe/task_limits.h"

#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>

#include "probe/cgroups.h"

namespace memvigil {

bool tasks_are_scarce() {
  constexpr int64_t kTasksLeftToTheJob = 256;
  std::vector<TaskBudget> budgets = read_cgroup_task_budgets();
  // No file counts one user's tasks. The machine's count stands in, but says nothing of a generous limit.
  rlimit limit{};
  struct sysinfo machine {};
  if (getuid() != 0 && getrlimit(RLIMIT_NPROC, &limit) == 0 && limit.rlim_cur < 4 * kTasksLeftToTheJob &&
      sysinfo(&machine) == 0) {
    budgets.push_back({static_cast<int64_t>(limit.rlim_cur), machine.procs});
  }
  return std::ranges::any_of(
      budgets, [&](const TaskBudget& budget) { return budget.limit - budget.used < kTasksLeftToTheJob; });
}

}  // namespace memvigil
