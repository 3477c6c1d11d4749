#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/options.h"
#include "cli/commands.h"
#include "cli/environment.h"
#include "cli/settings_file.h"

namespace memvigil {

// A flag for each row of the option table.
class OptionFlags {
 public:
  // With `only`, just these flags, for a command that starts no job and reads no variables.
  void add_to(CLI::App& command, const std::set<std::string_view>& only = {});

  // The flags alone, which also go into `changes`.
  absl::Status apply(Settings& settings, EnvironmentChanges& changes) const;

  // The settings that the job will have: the settings file's, then its environment's, then the flags'.
  // A bad flag or file is an error. A bad variable gets its warning here, and is kept from the job.
  absl::StatusOr<Settings> resolve(EnvironmentChanges& changes);

  // After resolve().
  const std::string& allocator_in_file() const { return file_.allocator; }

 private:
  std::map<std::string_view, std::vector<std::string>> values_;
  std::string file_path_;
  SettingsFile file_;
};

// The table of docs/options.md.
std::string option_reference();

}  // namespace memvigil
