#include "cli/launch.h"

#include <absl/time/clock.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "alert/log.h"
#include "alert/terminal.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "cli/child_process.h"
#include "cli/commands.h"
#include "cli/death_alerts.h"
#include "cli/job_environment.h"
#include "cli/launch_record.h"
#include "cli/local_host_probe.h"
#include "cli/terminal.h"
#include "model/places.h"
#include "peers/place_matches.h"
#include "probe/cluster.h"
#include "report/closing_summary.h"
#include "report/post_mortem.h"
#include "report/run_files.h"

namespace memvigil {
namespace {

constexpr int kExitCannotRun = 126;
constexpr int kExitNotFound = 127;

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

// A directory that cannot be used gives way to a temporary one, so that there is still a report.
std::filesystem::path usable_directory(const Settings& settings) {
  std::error_code no_working_directory;
  std::filesystem::path wanted =
      std::filesystem::current_path(no_working_directory) /
      (settings.directory.empty() ? default_run_directory(settings.run_id) : settings.directory);
  const std::string trial = wanted / cat(".trial-", new_run_id());
  if (make_directories(wanted) && replace_file(trial, "\n")) {
    unlink(trial.c_str());
    return wanted;
  }
  const std::string cause = error_text(errno);
  std::error_code no_temporary_directory;
  std::string temporary = std::filesystem::temp_directory_path(no_temporary_directory) / "memvigil-XXXXXX";
  if (no_temporary_directory || mkdtemp(temporary.data()) == nullptr) return wanted;  // the library will warn
  std::cerr << warning_line(
      cat("cannot write run files in ", wanted.string(), ": ", cause, ". Using ", temporary));
  return temporary;
}

int exit_status(int job_status, const Run& run, const Settings& settings) {
  const auto fails = [&](const ProcessRecord& process) {
    return has_active_alert(process, settings.fail_on);
  };
  if (job_status == 0) return std::ranges::any_of(run.processes, fails) ? kExitFinding : 0;
  // torchrun and its like turn any status of a rank's into their own.
  const auto stopped_to_resume = [](const ProcessRecord& process) {
    return process.progress.steps > 0 && process.ending && process.ending->exit_code == kExitRequeue;
  };
  return settings.checkpoint_and_stop && std::ranges::any_of(run.processes, stopped_to_resume) ? kExitRequeue
                                                                                               : job_status;
}

PlaceMatches matches_of(const Settings& settings) {
  return {settings.directory, settings.run_id, read_cluster_place(getpid()).job};
}

// Of the launchers of one job, that of rank 0 speaks.
void warn_of_unmatched_places(const Settings& settings, const Run& run) {
  const auto has_rank = [](const ProcessRecord& process) { return process.identity.rank.has_value(); };
  const auto is_first = [](const ProcessRecord& process) { return process.identity.rank == 0; };
  const auto was_watched = [](const ProcessRecord& process) { return !process.progress.bytes.empty(); };
  if (std::ranges::none_of(run.processes, was_watched) ||
      (std::ranges::any_of(run.processes, has_rank) && std::ranges::none_of(run.processes, is_first)))
    return;
  for (const std::string& warning : matches_of(settings).warnings(listed_places(settings)))
    say_after_job(warning_line(warning));
}

// A job that is launched once for each rank or host gets one summary, from the launcher of rank 0.
// A launcher with a terminal was started by hand, and gives it too.
std::string summary_for_launcher(const Run& launch) {
  const LocalHostProbe host_probe;
  const auto has_peers = [](const ProcessRecord& process) {
    return process.identity.rank && !process.identity.job.empty();
  };
  const auto is_first = [](const ProcessRecord& process) { return process.identity.rank == 0; };
  if (std::ranges::none_of(launch.processes, has_peers)) return closing_summary(launch);
  if (std::ranges::none_of(launch.processes, is_first) && !is_terminal(STDERR_FILENO)) return "";
  Run whole = load_run(launch.directory, launch.id).value_or(launch);
  add_post_mortems(whole, host_probe);
  return closing_summary(whole);
}

// Processes of the job may start in other directories.
void pass_on_absolute_paths(const Settings& settings, EnvironmentChanges& changes) {
  if (!settings.alert_file.empty())
    changes["MEMVIGIL_ALERT_FILE"] = std::filesystem::absolute(settings.alert_file);
  if (!settings.metrics_directory.empty())
    changes["MEMVIGIL_METRICS_DIR"] = std::filesystem::absolute(settings.metrics_directory);
}

// `earlier` are the files that were there under this run id before the job started.
int conclude(const Launch& launch, LaunchRecord& record, const std::vector<std::filesystem::path>& earlier,
             int job_status) {
  const Settings& settings = launch.settings;
  const LocalHostProbe host_probe;
  std::vector<std::filesystem::path> files;
  std::ranges::set_difference(list_launch_files(settings.directory, settings.run_id), earlier,
                              std::back_inserter(files));
  auto run = load_files(settings.directory, files, settings.run_id);
  if (run.ok() && record.keep_oom_counters(*run))
    run = load_files(settings.directory, files, settings.run_id);
  if (!run.ok()) return job_status;
  add_post_mortems(*run, host_probe);
  tell_of_deaths(*run, settings);
  warn_of_unmatched_places(settings, *run);
  if (!launch.quiet) say_after_job(summary_for_launcher(*run));
  return exit_status(job_status, *run, settings);
}

}  // namespace

void place_run(Settings& settings, EnvironmentChanges& changes) {
  pass_on_absolute_paths(settings, changes);
  if (settings.run_id.empty()) settings.run_id = new_run_id();
  settings.directory = usable_directory(settings);
  changes["MEMVIGIL_RUN_ID"] = settings.run_id;
  changes["MEMVIGIL_DIR"] = settings.directory;
}

int launch_job(Launch launch) {
  Settings& settings = launch.settings;
  EnvironmentChanges& changes = launch.changes;
  remember_stderr();
  if (const auto status = add_preload(launch.allocator, changes); !status.ok())
    return usage_error(std::string(status.message()));
  add_python_hooks(changes);
  const bool chooses_directory = settings.directory.empty();
  place_run(settings, changes);
  changes["MEMVIGIL_FAIL_ON"] = std::nullopt;  // judged here, over all processes

  if (!listed_places(settings).empty()) matches_of(settings).leave_to_launcher();
  const auto earlier = list_launch_files(settings.directory, settings.run_id);
  LaunchRecord record(launch.command, settings);
  auto job = ChildProcess::start(launch.command, changes);
  if (!job.ok()) {
    usage_error(std::string(job.status().message()));
    if (chooses_directory) rmdir(settings.directory.c_str());
    return absl::IsNotFound(job.status()) ? kExitNotFound : kExitCannotRun;
  }
  record.begin(job->pid());
  const Ending ending = job->wait();
  record.end(ending);
  return conclude(launch, record, earlier,
                  ending.signal ? 128 + *ending.signal : ending.exit_code.value_or(0));
}

}  // namespace memvigil
