#pragma once

#include <string>

namespace memvigil {

// A line of a source file, trimmed, masked, printable and bounded. Empty if it cannot be read, or if the file
// has changed since the job began, and so may not be what runs.
std::string read_source_text(const std::string& path, int line);

}  // namespace memvigil
