#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/process.h"

namespace memvigil {

struct MemoryCgroup {
  std::string directory;
  bool is_v2 = false;

  std::optional<int64_t> limit() const;
  // Version 1 also tells the least limit of its ancestors, hidden ones too.
  std::optional<int64_t> inherited_limit() const;
  // Above it the kernel all but freezes the job, and kills nobody.
  std::optional<int64_t> throttling_limit() const;
  // Without the cache that the kernel would reclaim before it killed anyone.
  std::optional<int64_t> usage() const;
  // How much the kernel may swap out before it kills. INT64_MAX if only the machine's swap bounds that.
  int64_t swap_limit() const;
  int64_t swap_usage() const;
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

// From the innermost cgroup that counts them, else from the machine.
std::optional<OomKills> read_oom_kills(const std::vector<MemoryCgroup>& cgroups);
// Nothing if its path names no counter, or that of a later cgroup.
std::optional<int64_t> read_oom_kill_count(const OomKills& earlier);

}  // namespace memvigil
