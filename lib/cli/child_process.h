#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/process.h"

namespace memvigil {

// No value removes the variable.
using EnvironmentChanges = std::map<std::string, std::optional<std::string>>;

// The job, as the launcher's child. It shares stdin, stdout and stderr, and gets the launcher's signals.
class ChildProcess {
 public:
  // NotFound if there is no such command.
  static absl::StatusOr<ChildProcess> start(std::vector<std::string> command,
                                            const EnvironmentChanges& changes);

  pid_t pid() const { return pid_; }
  Ending wait() const;

 private:
  explicit ChildProcess(pid_t pid) : pid_(pid) {}

  pid_t pid_;
};

}  // namespace memvigil
