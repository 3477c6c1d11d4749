#include "report/run.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "base/text.h"
#include "record/run_file.h"
#include "report/launches.h"
#include "report/merge.h"
#include "report/run_files.h"
#include "report/series.h"

namespace memvigil {
namespace {

namespace fs = std::filesystem;

// Histories are thinned further when a run has so many processes that they would hold more points than this.
constexpr size_t kMaxRunPoints = 64'000;
constexpr size_t kMinProcessPoints = 16;
constexpr unsigned kMaxReaders = 8;
constexpr const char* kUnreadable = "some of the run's records cannot be read";

std::vector<RunFiles> find_runs(const std::vector<fs::path>& paths, std::vector<std::string>& problems) {
  std::vector<FileHeader> files;
  for (const fs::path& path : paths) {
    if (auto record = read_run_file(path, Extent::kHeader, problems))
      files.push_back({path, std::move(record->identity)});
  }
  return sort_into_runs(std::move(files));
}

// torchrun under srun inherits the rank of its task, which is not the rank of any process that it starts.
void take_ranks_from_starters(std::vector<ProcessRecord>& processes) {
  std::map<std::pair<std::string_view, int>, ProcessRecord*> by_pid;
  std::map<const ProcessRecord*, ProcessRecord*> parents;
  for (ProcessRecord& process : processes) {
    const Identity& identity = process.identity;
    const auto found = by_pid.find({identity.host, identity.ppid});
    ProcessRecord* parent = parents[&process] = found == by_pid.end() ? nullptr : found->second;
    by_pid[{identity.host, identity.pid}] = &process;
    const bool is_rank = identity.rank && !is_worker(process) && parent != nullptr &&
                         (process.progress.steps > 0 || identity.job != parent->identity.job);
    for (; is_rank && parent != nullptr && parent->progress.steps == 0; parent = parents[parent])
      parent->identity.rank.reset();
  }
}

// Reads a run's processes on several threads, and shrinks each as soon as it is read.
class ProcessReader {
 public:
  ProcessReader(Run& run, std::vector<FileHeader> files, const LoadProgress& progress)
      : run_(run),
        progress_(progress),
        files_(group_by_process(std::move(files))),
        processes_(files_.size()) {}

  void read_all() {
    std::vector<std::future<void>> readers(std::clamp(std::thread::hardware_concurrency(), 1U, kMaxReaders));
    for (auto& reader : readers) {
      reader = std::async([this] {
        for (size_t index = next_++; index < files_.size(); index = next_++) read_one(index);
      });
    }
    for (auto& reader : readers) reader.get();
    for (auto& process : processes_) {
      if (process) run_.processes.push_back(std::move(*process));
    }
    run_.sites = std::move(sites_).ranked();
  }

 private:
  void read_one(size_t index) {
    std::vector<ProcessRecord> records;
    std::vector<std::string> problems;
    for (const fs::path& path : files_[index]) {
      if (auto record = read_run_file(path, Extent::kWhole, problems)) records.push_back(std::move(*record));
    }
    std::optional<ProcessRecord>& process = processes_[index];
    if (!records.empty()) {
      process = merge_process(std::move(records));
      if (!problems.empty() && process->fault.empty()) process->fault = kUnreadable;
      if (process->ending && process->ending->exit_code == 0 && !is_worker(*process))
        process->history = without_teardown(process->history);
      process->history =
          thinned(process->history, std::max(kMaxRunPoints / files_.size(), kMinProcessPoints));
    }
    const std::scoped_lock lock(mutex_);
    if (process) sites_.take_stacks(*process);
    run_.problems.insert(run_.problems.end(), problems.begin(), problems.end());
    if (progress_) progress_(++done_, files_.size());
  }

  Run& run_;
  const LoadProgress& progress_;
  const std::vector<std::vector<fs::path>> files_;
  std::vector<std::optional<ProcessRecord>> processes_;
  std::atomic<size_t> next_ = 0;
  std::mutex mutex_;
  SiteJoiner sites_;
  size_t done_ = 0;
};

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

// The run with this id, or else the newest.
auto choose_run(std::vector<RunFiles>& runs, const std::string& run_id) {
  return std::ranges::find_if(
      runs, [&](const RunFiles& files) { return run_id.empty() || files.launches.contains(run_id); });
}

}  // namespace

absl::StatusOr<Run> load_files(const fs::path& directory, const std::vector<fs::path>& paths,
                               const std::string& run_id, const LoadProgress& progress) {
  Run run{.directory = directory};
  std::vector<RunFiles> runs = find_runs(paths, run.problems);
  if (runs.empty()) return nothing_to_report(directory, run.problems);
  const auto chosen = choose_run(runs, run_id);
  if (chosen == runs.end()) return no_such_run(directory, run_id, runs);

  run.id = chosen->listing.id;
  run.command = chosen->listing.command;
  for (const RunFiles& other : runs) {
    if (&other != &*chosen) run.other_runs.push_back(other.listing);
  }
  ProcessReader(run, std::move(chosen->files), progress).read_all();
  if (run.processes.empty()) return nothing_to_report(directory, run.problems);
  std::ranges::stable_sort(run.problems, {},
                           [](const std::string& problem) { return problem.substr(0, problem.find(": ")); });
  for (ProcessRecord& process : run.processes) process.identity.run_id = run.id;
  // A file that cannot be read at all is known by its name.
  for (const std::string& problem : run.problems) {
    std::string& fault = run.processes.front().fault;
    if (fault.empty() && contains(problem, cat(run_tag(run.id), kRunFileSuffix))) fault = kUnreadable;
  }
  take_ranks_from_starters(run.processes);
  return run;
}

absl::StatusOr<Run> load_run(const fs::path& directory, const std::string& run_id,
                             const LoadProgress& progress) {
  const auto paths = list_run_files(directory);
  return paths.ok() ? load_files(directory, *paths, run_id, progress) : paths.status();
}

absl::StatusOr<fs::path> find_run_directory(const fs::path& parent, const std::vector<fs::path>& further,
                                            const std::string& run_id) {
  std::optional<std::pair<double, fs::path>> newest;
  std::error_code error;
  std::vector<fs::path> folders = further;
  for (const auto& entry : fs::directory_iterator(parent, error)) folders.push_back(entry.path());
  for (const fs::path& folder : folders) {
    const auto paths = list_run_files(folder);
    if (!fs::is_directory(folder, error) || !paths.ok()) continue;
    std::vector<std::string> unreported;
    std::vector<RunFiles> runs = find_runs(*paths, unreported);
    const auto chosen = choose_run(runs, run_id);
    if (chosen == runs.end()) continue;
    const std::pair candidate{chosen->listing.started, folder};
    if (!newest || candidate > *newest) newest = candidate;
  }
  if (newest) return newest->second;
  return absl::NotFoundError(cat("there is no run ", run_id.empty() ? "" : cat('"', run_id, "\" "), "under ",
                                 parent.string(), ": name a run directory"));
}

}  // namespace memvigil
