#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "model/process.h"

namespace memvigil {

// The run files in a directory, by name; or the path itself, if it is a file.
absl::StatusOr<std::vector<std::filesystem::path>> list_run_files(const std::filesystem::path& directory);

// Those of one run id, by name. It opens no file, since those of other hosts may be thousands.
std::vector<std::filesystem::path> list_launch_files(const std::filesystem::path& directory,
                                                     const std::string& run_id);

enum class Extent : uint8_t { kHeader, kWhole };

// Each problem names the file. A file that has gone, as a folded worker's does, is no problem.
std::optional<ProcessRecord> read_run_file(const std::filesystem::path& path, Extent extent,
                                           std::vector<std::string>& problems);

}  // namespace memvigil
