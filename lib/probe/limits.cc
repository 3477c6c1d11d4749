#include "probe/limits.h"

#include <sys/resource.h>
#include <sys/statfs.h>

#include <algorithm>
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

}  // namespace

std::vector<Budget> read_host_budgets(const std::vector<MemoryCgroup>& cgroups, const ProcessMemory& memory,
                                      std::optional<int64_t> user_limit, int64_t others) {
  const int64_t own = memory.resident + memory.shared;
  const int64_t job = own + others;
  std::vector<Budget> budgets;
  if (user_limit) budgets.push_back({{*user_limit, "--limit"}, job, own, Sharers::kJob});
  for (const MemoryCgroup& cgroup : cgroups) {
    if (const auto limit = cgroup.limit())
      budgets.push_back({{*limit, "cgroup limit"}, cgroup.usage().value_or(job), own, Sharers::kGroup});
  }
  const std::string meminfo = read_file("/proc/meminfo").value_or("");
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
