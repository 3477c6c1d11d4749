#include "probe/limits.h"

#include <sys/resource.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/files.h"

namespace memvigil {
namespace {

constexpr const char* kAddressSpaceLimit = "RLIMIT_AS";

std::optional<int64_t> soft_rlimit(decltype(RLIMIT_AS) resource) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur > INT64_MAX) return std::nullopt;
  return static_cast<int64_t>(limit.rlim_cur);
}

// The kernel swaps before it kills or throttles, as far as the cgroup, its ancestors and the machine allow.
void add_swap(Budget& budget, const std::vector<MemoryCgroup>& lineage, std::string_view meminfo) {
  int64_t size = keyed_number(meminfo, "SwapTotal").value_or(0);
  int64_t left = keyed_number(meminfo, "SwapFree").value_or(0);
  for (const MemoryCgroup& cgroup : lineage) {
    if (size <= 0) return;
    const int64_t limit = cgroup.swap_limit();
    size = std::min(size, limit);
    left = std::min(left, limit - cgroup.swap_usage());
  }
  if (size <= 0) return;
  budget.limit.bytes += size;
  budget.used += size - std::max<int64_t>(left, 0);
  if (budget.limit.source != kThrottlingLimit) budget.limit.source = "cgroup limit (with swap)";
}

}  // namespace

std::vector<Budget> read_host_budgets(const std::vector<MemoryCgroup>& cgroups, const ProcessMemory& memory,
                                      std::optional<int64_t> user_limit, int64_t others) {
  const int64_t own = memory.resident + memory.shared;
  const int64_t job = own + others;
  std::vector<Budget> budgets;
  if (user_limit) budgets.push_back({{*user_limit, "--limit"}, job, own, Sharers::kJob});
  const std::string meminfo = read_file("/proc/meminfo").value_or("");
  for (const MemoryCgroup& cgroup : cgroups) {
    const auto limit = &cgroup == &cgroups.back() ? cgroup.inherited_limit() : cgroup.limit();
    if (!limit) continue;
    budgets.push_back({{*limit, "cgroup limit"}, cgroup.usage().value_or(job), own, Sharers::kGroup});
    add_swap(budgets.back(), cgroups, meminfo);
  }
  if (const auto ram = keyed_number(meminfo, "MemTotal")) {
    const int64_t available = keyed_number(meminfo, "MemAvailable").value_or(*ram - job);
    budgets.push_back({{*ram, "RAM"}, *ram - available, own, Sharers::kMachine});
  }
  if (const auto limit = soft_rlimit(RLIMIT_AS))
    budgets.push_back({{*limit, kAddressSpaceLimit}, memory.address_space, memory.address_space});
  if (const auto limit = soft_rlimit(RLIMIT_DATA))
    budgets.push_back({{*limit, "RLIMIT_DATA"}, memory.data, memory.data});
  return budgets;
}

void add_throttling_budgets(std::vector<Budget>& budgets, const std::vector<MemoryCgroup>& cgroups,
                            const ProcessMemory& memory) {
  const int64_t own = memory.resident + memory.shared;
  for (const MemoryCgroup& cgroup : cgroups) {
    const auto limit = cgroup.throttling_limit();
    // Slurm sets both to the same.
    if (!limit || *limit >= cgroup.limit().value_or(INT64_MAX)) continue;
    budgets.push_back({{*limit, kThrottlingLimit}, cgroup.usage().value_or(own), own, Sharers::kGroup});
    add_swap(budgets.back(), cgroups, read_file("/proc/meminfo").value_or(""));
  }
}

// Slurm publishes the request in an rlimit that Linux ignores. It may poll, and kill a step that is above it.
bool add_slurm_request(std::vector<Budget>& budgets, const ProcessMemory& memory, int64_t others) {
  const auto request = soft_rlimit(RLIMIT_RSS);
  if (!request || std::ranges::any_of(budgets, [](const Budget& budget) {
        return budget.sharers == Sharers::kGroup || budget.sharers == Sharers::kJob;
      }))
    return false;
  const int64_t own = memory.resident + memory.shared;
  // A step that lives far above it shows that this cluster does not.
  if (own + others <= *request + *request / 4)
    budgets.push_back({{*request, "Slurm request"}, own + others, own, Sharers::kGroup});
  return true;
}

// For the node's memory Ray takes the limit at the top of the cgroups that it sees, or else the RAM.
void add_ray_threshold(std::vector<Budget>& budgets, const std::vector<MemoryCgroup>& cgroups,
                       double threshold) {
  const auto ram = std::ranges::find(budgets, Sharers::kMachine, &Budget::sharers);
  if (ram == budgets.end()) return;
  Budget node = *ram;
  if (const auto limit = cgroups.empty() ? std::nullopt : cgroups.back().limit();
      limit && *limit < node.limit.bytes)
    node = {{*limit}, cgroups.back().usage().value_or(node.used), node.own, Sharers::kGroup};
  node.limit = {std::llround(static_cast<double>(node.limit.bytes) * threshold), kRayLimit};
  budgets.push_back(std::move(node));
}

std::optional<double> read_ray_threshold() {
  const auto variable = [](const char* name) { return read_initial_variable(getpid(), name); };
  if (!variable("RAY_RAYLET_PID") || variable("RAY_memory_monitor_refresh_ms") == "0") return std::nullopt;
  const std::string text = variable("RAY_memory_usage_threshold").value_or("");
  double threshold = 0.95;
  std::from_chars(text.data(), text.data() + text.size(), threshold);
  return threshold > 0 && threshold < 1 ? std::optional(threshold) : std::nullopt;
}

void update_own_use(Budget& budget, const ProcessMemory& before, const ProcessMemory& now) {
  int64_t own = now.resident + now.shared;
  budget.surge = now.most_mapped > before.most_mapped ? now.most_mapped - now.mapped : 0;
  if (budget.sharers == Sharers::kProcess) {
    own = budget.limit.source == kAddressSpaceLimit ? now.address_space : now.data;
    budget.surge =
        now.most_address_space > before.most_address_space ? now.most_address_space - now.address_space : 0;
  }
  budget.used += own - std::exchange(budget.own, own);
}

std::optional<Budget> read_shm_budget() {
  struct statfs shm {};
  if (statfs("/dev/shm", &shm) != 0 || shm.f_blocks == 0) return std::nullopt;
  // For no limit Linux gives 0, and gVisor nearly 2^63.
  if (static_cast<double>(shm.f_blocks) * static_cast<double>(shm.f_bsize) > 0x1p56) return std::nullopt;
  const auto bytes = [&](uint64_t blocks) { return static_cast<int64_t>(blocks) * shm.f_bsize; };
  return Budget{
      {bytes(shm.f_blocks), "/dev/shm size"}, bytes(shm.f_blocks - shm.f_bavail), 0, Sharers::kFileSystem};
}

std::optional<Budget> tightest(const std::vector<Budget>& budgets) {
  if (budgets.empty()) return std::nullopt;
  return *std::ranges::min_element(budgets, {}, &Budget::headroom);
}

std::optional<Limit> smallest(const std::vector<Budget>& budgets) {
  if (budgets.empty()) return std::nullopt;
  return std::ranges::min_element(budgets, {}, [](const Budget& budget) { return budget.limit.bytes; })
      ->limit;
}

std::optional<int64_t> smallest_memory_rlimit() {
  const int64_t bytes =
      std::min(soft_rlimit(RLIMIT_AS).value_or(INT64_MAX), soft_rlimit(RLIMIT_DATA).value_or(INT64_MAX));
  return bytes == INT64_MAX ? std::nullopt : std::optional(bytes);
}

bool overcommit_is_strict() {
  return read_file("/proc/sys/vm/overcommit_memory").value_or("").starts_with('2');
}

}  // namespace memvigil
