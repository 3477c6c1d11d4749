#pragma once

#include <optional>
#include <vector>

#include "model/budget.h"
#include "probe/cgroups.h"
#include "probe/proc.h"

namespace memvigil {

// How the launcher tells the job's processes its own smallest limit, in bytes.
inline constexpr const char* kLaunchersLimitVariable = "MEMVIGIL_LAUNCHERS_LIMIT";

// Every limit on this process's host memory: RAM, its cgroups, its rlimits, and the user's own,
// which also counts `others`: what the job's other processes add.
std::vector<Budget> read_host_budgets(const std::vector<MemoryCgroup>& cgroups, const ProcessMemory& memory,
                                      std::optional<int64_t> user_limit, int64_t others = 0);

// These two are worth a forecast, but a request beyond them may be granted and used.
inline constexpr const char* kThrottlingLimit = "cgroup's memory.high";
void add_throttling_budgets(std::vector<Budget>& budgets, const std::vector<MemoryCgroup>& cgroups,
                            const ProcessMemory& memory);
// For a Slurm job that no cgroup confines, and no --limit. Returns whether there is one.
bool add_slurm_request(std::vector<Budget>& budgets, const ProcessMemory& memory, int64_t others);

// In a worker of Ray's: the share of the node's memory at which Ray kills workers.
std::optional<double> read_ray_threshold();
void add_ray_threshold(std::vector<Budget>& budgets, const std::vector<MemoryCgroup>& cgroups,
                       double threshold);

// Brings one of those up to date with this process's use, and notes a new high that came and went.
void update_own_use(Budget& budget, const ProcessMemory& before, const ProcessMemory& now);

std::optional<Budget> read_shm_budget();

// The one with the least headroom.
std::optional<Budget> tightest(const std::vector<Budget>& budgets);
std::optional<Limit> smallest(const std::vector<Budget>& budgets);

// Only with one of these can a small malloc fail. Otherwise the kernel promises, and later kills.
std::optional<int64_t> smallest_memory_rlimit();
bool overcommit_is_strict();

}  // namespace memvigil
