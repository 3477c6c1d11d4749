#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace memvigil {

// A command that is no child of this process's, so that the job's wait() and SIGCHLD never meet it.
// Use it on a thread with descriptors of its own.
class ShellCommand {
 public:
  // `environment` holds NAME=VALUE.
  ShellCommand(const std::string& command, std::string_view input, std::vector<std::string> environment);

  // Kills it if it takes longer. Returns what went wrong, or nothing.
  std::string wait(double seconds) const;
  // The start of its stdout and stderr.
  std::string output() const;

 private:
  // Files, not pipes: the command must outlive a job that dies the next moment.
  File input_;
  File output_;
  File status_;
  int pid_ = 0;
  int error_ = 0;
};

}  // namespace memvigil
