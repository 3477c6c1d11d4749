#include "cli/run_directory.h"

#include <absl/time/clock.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "alert/log.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "cli/commands.h"
#include "probe/cluster.h"

namespace memvigil {
namespace {

std::string new_run_id() {
  return cat(absl::FormatTime("%Y%m%d-%H%M%S-", absl::Now(), absl::UTCTimeZone()),
             hexadecimal(mix(getpid(), monotonic_nanoseconds()) >> 40));
}

std::string default_run_directory(const std::string& run_id) {
  // Launchers that srun or mpirun start side by side choose the same folder.
  const std::string job = read_cluster_place(getpid()).job;
  std::string name = job.empty() ? run_id : job;
  std::ranges::replace(name, '/', '_');
  return cat(kRunsFolder, '/', name);
}

// Processes of the job may start in other directories.
void pass_on_absolute_paths(const Settings& settings, EnvironmentChanges& changes) {
  if (!settings.alert_file.empty())
    changes["MEMVIGIL_ALERT_FILE"] = std::filesystem::absolute(settings.alert_file);
  if (!settings.metrics_directory.empty())
    changes["MEMVIGIL_METRICS_DIR"] = std::filesystem::absolute(settings.metrics_directory);
}

}  // namespace

void place_run(Settings& settings, EnvironmentChanges& changes) {
  pass_on_absolute_paths(settings, changes);
  if (settings.run_id.empty()) settings.run_id = new_run_id();
  std::error_code no_working_directory;
  settings.directory =
      std::filesystem::current_path(no_working_directory) /
      (settings.directory.empty() ? default_run_directory(settings.run_id) : settings.directory);
  changes["MEMVIGIL_RUN_ID"] = settings.run_id;
}

std::string make_run_directory(const std::string& wanted, bool is_default) {
  const std::string trial = cat(wanted, "/.trial-", new_run_id());
  const bool is_made = make_directories(wanted);
  // A folder that the user has named may hold files of theirs. Nobody asked for this one.
  if (is_made && is_default)
    write_file(std::filesystem::path(wanted).parent_path() / ".gitignore", O_CREAT | O_EXCL, "*\n");
  if (is_made && replace_file(trial, "\n")) {
    unlink(trial.c_str());
    return wanted;
  }
  const std::string cause = error_text(errno);
  std::error_code no_temporary_directory;
  std::string temporary = std::filesystem::temp_directory_path(no_temporary_directory) / "memvigil-XXXXXX";
  if (no_temporary_directory || mkdtemp(temporary.data()) == nullptr) return wanted;  // the library will warn
  write_log(warning_line(cat("cannot write run files in ", wanted, ": ", cause, ". Using ", temporary)));
  return temporary;
}

std::string advice_on_old_runs(const std::filesystem::path& default_directory) {
  constexpr int kRunsBetweenReminders = 100;
  const std::filesystem::path folder = default_directory.parent_path();
  if (folder.filename() != kRunsFolder) return "";
  const auto runs = std::ranges::count_if(list_directory(folder),
                                          [](const std::string& name) { return !name.starts_with('.'); });
  if (runs == 0 || runs % kRunsBetweenReminders != 0) return "";
  return cat("memvigil: ./", kRunsFolder, " holds ", runs,
             " runs, and none is ever deleted for you. To delete ", "those over 30 days old:\n  find ",
             kRunsFolder, "/* -maxdepth 0 -type d -mtime +30 -exec rm -r {} +\n");
}

}  // namespace memvigil
