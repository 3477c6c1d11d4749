#pragma once

#include <filesystem>
#include <string>

#include "base/options.h"
#include "cli/environment.h"

namespace memvigil {

// Gives a run its id and the directory that it would like, and makes its paths absolute. Touches no disk.
void place_run(Settings& settings, EnvironmentChanges& changes);

// Makes that directory. One that cannot be used gives way to a temporary one, so that there is still a
// report.
std::string make_run_directory(const std::string& wanted, bool is_default);

// No run is ever deleted. So at every hundredth in the default folder this says how to, and else is empty.
std::string advice_on_old_runs(const std::filesystem::path& default_directory);

}  // namespace memvigil
