#include "report/run_files.h"

#include <algorithm>
#include <fstream>

#include "base/text.h"
#include "base/units.h"
#include "record/run_file.h"

namespace memvigil {
namespace {

// Far above anything that the encoder writes.
constexpr int64_t kMaxFileBytes = 32 * kMiB;

DecodedRunFile decode_path(const std::filesystem::path& path, Extent extent) {
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (!exists(status) && !is_symlink(path, error)) return {};
  if (!is_regular_file(status)) return {.problems = {"not a regular file"}};
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  if (!file) return {.problems = {std::generic_category().message(errno)}};
  const int64_t size = std::max<int64_t>(file.tellg(), 0);
  if (size > kMaxFileBytes) {
    return {.problems = {cat("not a memvigil run file: it is larger than ", format_bytes(kMaxFileBytes))}};
  }
  file.seekg(0);
  std::string text;
  if (extent == Extent::kHeader) {
    std::getline(file >> std::ws, text);
  } else {
    text.resize(size);
    text.resize(file.read(text.data(), size).gcount());
  }
  thread_local ParsedStacks parsed_stacks;
  return decode_run_file(text, &parsed_stacks);
}

}  // namespace

absl::StatusOr<std::vector<std::filesystem::path>> list_run_files(const std::filesystem::path& directory) {
  std::error_code error;
  if (is_regular_file(directory, error)) return std::vector{directory};
  std::vector<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::directory_iterator(directory, error)) {
    const std::string name = entry.path().filename();
    if (name.ends_with(kRunFileSuffix) && !name.starts_with('.')) paths.push_back(entry.path());
  }
  if (error) return absl::InvalidArgumentError(cat(directory.string(), ": ", error.message()));
  std::ranges::sort(paths);
  return paths;
}

std::vector<std::filesystem::path> list_launch_files(const std::filesystem::path& directory,
                                                     const std::string& run_id) {
  auto paths = list_run_files(directory).value_or(std::vector<std::filesystem::path>());
  std::erase_if(paths,
                [tag = run_tag(run_id)](const auto& path) { return !path.stem().native().ends_with(tag); });
  return paths;
}

std::optional<ProcessRecord> read_run_file(const std::filesystem::path& path, Extent extent,
                                           std::vector<std::string>& problems) {
  DecodedRunFile decoded = decode_path(path, extent);
  for (const std::string& problem : decoded.problems) problems.push_back(cat(path.string(), ": ", problem));
  return std::move(decoded.record);
}

}  // namespace memvigil
