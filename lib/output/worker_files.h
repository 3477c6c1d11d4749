#pragma once

#include <string>

#include "model/process.h"

namespace memvigil {

// Enters a child process's run file in the roster of its rank. When the roster has grown long, the files of
// finished workers fold into summaries, so that the directory stays bounded. Blocks on the disk.
void enrol_run_file(const std::string& directory, const std::string& file_name, const Identity& identity);

}  // namespace memvigil
