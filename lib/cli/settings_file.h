#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <string_view>

namespace memvigil {

// What memvigil.toml, or [tool.memvigil] of pyproject.toml, says. Every value has been checked.
struct SettingsFile {
  std::map<std::string_view, std::string> values;  // by the option's name, as its variable would hold them
  std::string allocator;
};

// Without a path, the nearest such file at or above the working directory, if there is one.
// An error names the file and the line.
absl::StatusOr<SettingsFile> read_settings_file(const std::string& path);

}  // namespace memvigil
