#pragma once

#include <optional>
#include <vector>

#include "model/budget.h"
#include "probe/cgroups.h"
#include "probe/proc.h"

namespace memvigil {

// Every limit on this process's host memory: RAM, its cgroups, its rlimits, and the user's own.
std::vector<Budget> read_host_budgets(const std::vector<MemoryCgroup>& cgroups, const ProcessMemory& memory,
                                      std::optional<int64_t> user_limit);

std::optional<Budget> read_shm_budget();

// The one with the least headroom.
std::optional<Budget> tightest(const std::vector<Budget>& budgets);
std::optional<Limit> smallest(const std::vector<Budget>& budgets);

// Only with one of these can a small malloc fail. Otherwise the kernel promises, and later kills.
std::optional<int64_t> smallest_memory_rlimit();
bool overcommit_is_strict();

}  // namespace memvigil
