#pragma once

#include <string>
#include <string_view>

namespace memvigil {

// Writes whole lines to whoever started the job. It may wait a moment for a slow reader, so the job's threads
// and the watch thread leave it to a queue. The caller blocks SIGPIPE.
void write_log(std::string_view lines);

// False if only a thread that has the job's descriptors could, and the caller has its own.
bool can_write_log();

// "memvigil: warning: TEXT"
std::string warning_line(std::string_view text);

}  // namespace memvigil
