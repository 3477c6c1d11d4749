#include "probe/task_limits.h"

#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "probe/cgroups.h"

namespace memvigil {

bool tasks_are_scarce() {
  constexpr int64_t kTasksLeftToTheJob = 256;
  std::vector<TaskBudget> budgets = read_cgroup_task_budgets(find_own_task_cgroups());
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

std::vector<Budget> read_thread_budgets(const std::vector<std::string>& cgroups, int64_t own) {
  std::vector<Budget> budgets;
  for (const TaskBudget& tasks : read_cgroup_task_budgets(cgroups))
    budgets.push_back({{tasks.limit, "cgroup's pids.max", Unit::kItems}, tasks.used, own, Sharers::kGroup});
  // It does not bind root. The user's other tasks count too, but no file gives their number.
  rlimit limit{};
  if (getuid() != 0 && getrlimit(RLIMIT_NPROC, &limit) == 0 && limit.rlim_cur <= INT64_MAX)
    budgets.push_back({{static_cast<int64_t>(limit.rlim_cur), "RLIMIT_NPROC", Unit::kItems}, own, own});
  struct sysinfo machine {};
  sysinfo(&machine);
  for (const char* name : {"threads-max", "pid_max"}) {
    if (const auto most = parse_integer(trim(read_file(cat("/proc/sys/kernel/", name)).value_or("")))) {
      budgets.push_back({{*most, cat("kernel's ", name), Unit::kItems},
                         std::max<int64_t>(machine.procs, own),
                         own,
                         Sharers::kMachine});
    }
  }
  return budgets;
}

}  // namespace memvigil
