#pragma once

#include <string>
#include <string_view>

#include "model/site.h"
#include "stack/python_frames.h"

// Tells the user's own code from packages, the standard library and system libraries.
namespace memvigil {

bool is_user_python(const PythonTrace& trace, size_t index);

// May look at the file system.
bool is_user_binary(const std::string& path);

// For a frame within a user's binary, which also holds code from others' headers.
bool is_user_function(const Frame& frame);

}  // namespace memvigil
