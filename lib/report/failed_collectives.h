#pragma once

#include <vector>

#include "model/process.h"

namespace memvigil {

// Ends the id of such a finding.
inline constexpr std::string_view kFailedCollective = ":collective";

// Gives a `stall` finding to a job that a collective's timeout or error ended before any alert came.
void add_failed_collective(std::vector<ProcessRecord>& processes);

}  // namespace memvigil
