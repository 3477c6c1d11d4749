#pragma once

#include <optional>
#include <string>

#include "report/run.h"

namespace memvigil {

// Loads a run for a command: the newest under ./memvigil-runs when `directory` is empty. Progress,
// warnings and the error, if it gives nothing, go to stderr. `run_flag` is the flag that chooses a run.
std::optional<Run> load_for_command(const std::string& directory, const std::string& run_id,
                                    std::string_view run_flag);

}  // namespace memvigil
