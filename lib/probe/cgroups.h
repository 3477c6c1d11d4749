#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace memvigil {

struct MemoryCgroup {
  std::string directory;
  bool is_v2 = false;

  std::optional<int64_t> limit() const;
  // Without the cache that the kernel would reclaim before it killed anyone.
  std::optional<int64_t> usage() const;
};

// A process's memory cgroup and its visible ancestors, innermost first, from the text of its
// /proc/PID/cgroup and /proc/PID/mountinfo.
std::vector<MemoryCgroup> find_memory_cgroups(std::string_view memberships, std::string_view mounts);
std::vector<MemoryCgroup> find_own_memory_cgroups();
std::string read_own_cgroup_memberships();

// A limit on processes and threads together.
struct TaskBudget {
  int64_t limit = 0;
  int64_t used = 0;
};

std::vector<std::string> find_own_task_cgroups();
std::vector<TaskBudget> read_cgroup_task_budgets(const std::vector<std::string>& directories);

// The file in which the kernel counts OOM kills: the innermost cgroup's that has one, else the machine's.
std::string oom_kill_counter(const std::vector<MemoryCgroup>& cgroups);
// Nothing for a path that names no such file.
std::optional<int64_t> read_oom_kill_count(const std::string& counter);

}  // namespace memvigil
