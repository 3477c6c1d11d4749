#pragma once

#include <filesystem>

// Found from the command's own path, so that the prefix can be moved.
namespace memvigil {

std::filesystem::path library_path();
std::filesystem::path signal_listener_path();

// The folder whose sitecustomize.py installs the step hooks.
std::filesystem::path python_boot_path();

}  // namespace memvigil
