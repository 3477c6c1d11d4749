#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "model/site.h"

namespace memvigil {

// For each address in a binary, its file, line and mangled function from DWARF: several where calls were
// inlined, none where there is no debug information. Keeps no memory afterwards. One caller at a time.
std::vector<Stack> read_source_lines(const std::string& path, std::span<const uint64_t> addresses);

}  // namespace memvigil
