#pragma once

#include <vector>

#include "model/process.h"

namespace memvigil {

// Joins the files that speak of one process: one for each image it ran, and the launcher's.
// Returns the processes oldest first.
std::vector<ProcessRecord> merge_records(std::vector<ProcessRecord> records);

}  // namespace memvigil
