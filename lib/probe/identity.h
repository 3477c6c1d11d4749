#pragma once

#include <string>
#include <string_view>

#include "model/process.h"

namespace memvigil {

// Without its run id.
Identity read_identity(int pid);

// For a child just started, which has this process's rank and host. The kernel shows no variables of a
// process that is still in exec, or has already ended.
Identity read_child_identity(int pid);

bool has_memvigil_preloaded(int pid);

// The same for every process below the outermost one that has memvigil preloaded. Nothing need be put
// into the job's environment.
std::string inherited_run_id();

// Whether the parent has memvigil preloaded with this same setting, and so has already spoken of it.
bool parent_shares_setting(std::string_view assignment);

bool is_child_of_watched_process(const Identity& identity);

// In seconds. An identity's start time is up to a second early, so that all processes agree on it.
double read_process_age(int pid);

bool process_exists(int64_t pid);

// Equal where a pid means the same process: one boot of one machine, and one pid namespace.
std::string machine_id();

// Unique even when a process calls exec, which keeps its pid and start time.
std::string new_run_file_name(const Identity& identity);
// Nothing if the file is not of that host.
std::optional<int> pid_in_run_file_name(std::string_view name, const std::string& host);

}  // namespace memvigil
