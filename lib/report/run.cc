#include "report/run.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <fstream>
#include <map>

#include "base/text.h"
#include "base/units.h"
#include "record/run_file.h"
#include "report/merge.h"

namespace memvigil {
namespace {

namespace fs = std::filesystem;

// Far above anything that the encoder writes.
constexpr int64_t kMaxFileBytes = 64 * kMiB;
constexpr int64_t kMaxHeaderBytes = 256 * kKiB;

struct RunFiles {
  RunListing listing;
  std::vector<fs::path> paths;
};

absl::StatusOr<std::vector<fs::path>> list_run_files(const fs::path& directory) {
  std::error_code error;
  if (fs::is_regular_file(directory, error)) return std::vector{directory};
  std::vector<fs::path> paths;
  for (const auto& entry : fs::directory_iterator(directory, error)) {
    const std::string name = entry.path().filename();
    if (name.ends_with(kRunFileSuffix) && !name.starts_with('.')) paths.push_back(entry.path());
  }
  if (error) return absl::InvalidArgumentError(cat(directory.string(), ": ", error.message()));
  std::ranges::sort(paths);
  return paths;
}

enum class Extent : uint8_t { kHeader, kWhole };

DecodedRunFile read_run_file(const fs::path& path, Extent extent) {
  std::error_code error;
  if (!fs::is_regular_file(path, error))
    return {.problems = {error ? error.message() : "not a regular file"}};
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  if (!file) return {.problems = {std::generic_category().message(errno)}};
  const int64_t size = file.tellg();
  if (size > kMaxFileBytes) {
    return {.problems = {cat("not a memvigil run file: it is larger than ", format_bytes(kMaxFileBytes))}};
  }
  std::string text(std::max<int64_t>(extent == Extent::kHeader ? std::min(size, kMaxHeaderBytes) : size, 0),
                   0);
  file.seekg(0).read(text.data(), std::ssize(text));
  text.resize(file.gcount());
  const size_t end = extent == Extent::kHeader ? text.find('\n', text.find('{')) : text.size();
  return decode_run_file(std::string_view(text).substr(0, end));
}

std::optional<ProcessRecord> read_record(const fs::path& path, Extent extent,
                                         std::vector<std::string>& problems) {
  DecodedRunFile decoded = read_run_file(path, extent);
  for (const std::string& problem : decoded.problems) problems.push_back(cat(path.string(), ": ", problem));
  return std::move(decoded.record);
}

// Sorts files into runs by their first lines, newest run first.
std::vector<RunFiles> sort_into_runs(const std::vector<fs::path>& paths, std::vector<std::string>& problems) {
  std::map<std::string, RunFiles> by_id;
  for (const fs::path& path : paths) {
    const auto record = read_record(path, Extent::kHeader, problems);
    if (!record) continue;
    const Identity& identity = record->identity;
    RunFiles& run = by_id[identity.run_id];
    if (run.paths.empty() || identity.started < run.listing.started) {
      run.listing = {identity.run_id, identity.started, identity.command};
    }
    run.paths.push_back(path);
  }
  std::vector<RunFiles> runs;
  runs.reserve(by_id.size());
  for (auto& [id, run] : by_id) runs.push_back(std::move(run));
  std::ranges::stable_sort(runs, std::greater(), [](const RunFiles& run) { return run.listing.started; });
  return runs;
}

absl::Status nothing_to_report(const fs::path& directory, const std::vector<std::string>& problems) {
  if (!problems.empty()) {
    return absl::NotFoundError(cat("no readable run file: ", problems.front(),
                                   problems.size() > 1 ? cat(" (and ", problems.size() - 1, " more)") : ""));
  }
  return absl::NotFoundError(cat(directory.string(), " holds no run files (*", kRunFileSuffix,
                                 "). A process that ends within a second or two leaves none"));
}

absl::Status no_such_run(const fs::path& directory, const std::string& id,
                         const std::vector<RunFiles>& runs) {
  const auto add_id = [](std::string* out, const RunFiles& run) { *out += run.listing.id; };
  return absl::NotFoundError(
      cat(directory.string(), " holds no run \"", id, "\". It holds: ", absl::StrJoin(runs, ", ", add_id)));
}

}  // namespace

absl::StatusOr<Run> load_run(const fs::path& directory, const std::string& run_id,
                             const LoadProgress& progress) {
  const auto paths = list_run_files(directory);
  if (!paths.ok()) return paths.status();
  Run run{.directory = directory};
  const std::vector<RunFiles> runs = sort_into_runs(*paths, run.problems);
  if (runs.empty()) return nothing_to_report(directory, run.problems);
  const auto chosen = std::ranges::find_if(
      runs, [&](const RunFiles& files) { return run_id.empty() || files.listing.id == run_id; });
  if (chosen == runs.end()) return no_such_run(directory, run_id, runs);

  run.id = chosen->listing.id;
  for (const RunFiles& other : runs) {
    if (&other != &*chosen) run.other_runs.push_back(other.listing);
  }
  std::vector<ProcessRecord> records;
  for (const fs::path& path : chosen->paths) {
    if (auto record = read_record(path, Extent::kWhole, run.problems)) records.push_back(std::move(*record));
    if (progress) progress(records.size(), chosen->paths.size());
  }
  if (records.empty()) return nothing_to_report(directory, run.problems);
  run.processes = merge_records(std::move(records));
  return run;
}

absl::StatusOr<fs::path> newest_run_directory(const fs::path& parent) {
  std::optional<std::pair<double, fs::path>> newest;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(parent, error)) {
    const auto paths = list_run_files(entry.path());
    if (!entry.is_directory(error) || !paths.ok()) continue;
    std::vector<std::string> unreported;
    const std::vector<RunFiles> runs = sort_into_runs(*paths, unreported);
    if (runs.empty()) continue;
    const std::pair candidate{runs.front().listing.started, entry.path()};
    if (!newest || candidate > *newest) newest = candidate;
  }
  if (!newest)
    return absl::NotFoundError(cat("there is no run under ", parent.string(), ": name a run directory"));
  return newest->second;
}

}  // namespace memvigil
