#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "probe/cgroups.h"

namespace memvigil {

// The seconds so far in which some task waited for memory: in the innermost cgroup that tells, or else on
// the whole host. Nothing where the kernel keeps no such figure.
std::optional<double> read_memory_pressure(const std::vector<MemoryCgroup>& cgroups);

// The same, from the text of a pressure file.
std::optional<double> parse_pressure(std::string_view text);

}  // namespace memvigil
