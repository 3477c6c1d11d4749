#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "cli/environment.h"
#include "cli/group_listener.h"
#include "model/process.h"

namespace memvigil {

// The job, as the launcher's child. It shares stdin, stdout and stderr, and gets the launcher's signals.
class ChildProcess {
 public:
  // NotFound if there is no such command.
  static absl::StatusOr<ChildProcess> start(std::vector<std::string> command,
                                            const EnvironmentChanges& changes);

  pid_t pid() const { return pid_; }
  Ending wait();

 private:
  explicit ChildProcess(pid_t pid) : pid_(pid) {}

  pid_t pid_;
  // It starts after the job, so it hears no signal that the job has missed.
  std::unique_ptr<GroupListener> listener_ = std::make_unique<GroupListener>();
};

}  // namespace memvigil
