#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace memvigil {

// The text that a Python frame's file name stands for. A file that was edited after `loaded_by`, in seconds
// since 1970, no longer has the lines that run, and gives none.
std::optional<std::string> read_python_source(const std::string& path, double loaded_by);

// The name of the innermost class whose body has that line. Empty if there is none.
std::string python_class_around(std::string_view source, int line);

}  // namespace memvigil
