#pragma once

#include <string>
#include <vector>

#include "base/options.h"
#include "cli/environment.h"

namespace memvigil {

struct Launch {
  std::vector<std::string> command;
  Settings settings;
  EnvironmentChanges changes;  // those that give the job its settings
  std::string allocator;
  bool quiet = false;
};

// Runs the job under watch, tells how it ended, and returns the launcher's exit status.
int launch_job(Launch launch);

// Gives a run its id and its directory, and makes its paths absolute.
void place_run(Settings& settings, EnvironmentChanges& changes);

}  // namespace memvigil
