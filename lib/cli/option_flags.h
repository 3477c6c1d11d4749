#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/options.h"
#include "cli/commands.h"
#include "cli/environment.h"

namespace memvigil {

// A flag for each row of the option table.
class OptionFlags {
 public:
  // With `only`, just these flags, for a command that starts no job and reads no variables.
  void add_to(CLI::App& command, const std::set<std::string_view>& only = {});

  // The flags alone, which also go into `changes`.
  absl::Status apply(Settings& settings, EnvironmentChanges& changes) const;

  // The settings that the job will have: its environment's, then the flags'.
  // A bad flag is an error. A bad variable gets its warning here, and is kept from the job.
  absl::StatusOr<Settings> resolve(EnvironmentChanges& changes) const;

 private:
  std::map<std::string_view, std::vector<std::string>> values_;
};

// The table of docs/options.md.
std::string option_reference();

}  // namespace memvigil
