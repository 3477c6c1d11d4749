#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

#include "base/options.h"
#include "cli/commands.h"
#include "cli/environment.h"

namespace memvigil {

// A flag for each row of the option table.
class OptionFlags {
 public:
  void add_to(CLI::App& command);

  // The settings that the job will have: its environment's, then the flags', which also go into `changes`.
  // A bad flag is an error. A bad variable gets its warning here, and is kept from the job.
  absl::StatusOr<Settings> resolve(EnvironmentChanges& changes) const;

 private:
  std::map<std::string_view, std::vector<std::string>> values_;
};

// The table of docs/options.md.
std::string option_reference();

}  // namespace memvigil
