#pragma once

#include <string>
#include <string_view>

namespace memvigil {

// Notes what stderr is, at the start and whenever the job redirects it. Safe in a signal handler.
void remember_stderr();

// Writes whole lines to the log's sinks. It may wait a moment for a slow one, so the job's threads and
// the watch thread leave it to a queue. The caller blocks SIGPIPE.
void write_log(std::string_view lines);

// "memvigil: warning: TEXT"
std::string warning_line(std::string_view text);

}  // namespace memvigil
