#pragma once

#include <string>
#include <string_view>

namespace memvigil {

// Notes what stderr is, at the start and whenever the job redirects it. Safe in a signal handler.
void remember_stderr();

// Writes whole lines to the log's sinks. It may wait a moment for a slow one, so the job's threads and
// the watch thread leave it to a queue. The caller blocks SIGPIPE.
void write_log(std::string_view lines);

// Lends the job's stderr to a thread that has descriptors of its own. It can if that is a pipe or a terminal:
// a socket cannot be opened again, and in a file the job would write over our lines.
class ReopenedStderr {
 public:
  ReopenedStderr();
  ReopenedStderr(const ReopenedStderr&) = delete;
  ReopenedStderr& operator=(const ReopenedStderr&) = delete;
  ~ReopenedStderr();

  explicit operator bool() const { return is_open_; }

 private:
  bool is_open_ = false;
};

// "memvigil: warning: TEXT"
std::string warning_line(std::string_view text);

}  // namespace memvigil
