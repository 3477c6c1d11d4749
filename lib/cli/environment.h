#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace memvigil {

// No value removes the variable.
using EnvironmentChanges = std::map<std::string, std::optional<std::string>>;

// This process's variables with the changes made, each as NAME=VALUE.
std::vector<std::string> changed_environment(const EnvironmentChanges& changes);

// The words as exec takes them.
std::vector<char*> pointers_to(std::vector<std::string>& words);

}  // namespace memvigil
