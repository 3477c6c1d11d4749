#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>

#include "alert/log.h"
#include "alert/terminal.h"
#include "alert/wording.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "cli/child_process.h"
#include "cli/commands.h"
#include "cli/job_environment.h"
#include "cli/local_witness.h"
#include "cli/option_flags.h"
#include "probe/cgroups.h"
#include "probe/cluster.h"
#include "probe/identity.h"
#include "record/run_file.h"
#include "report/post_mortem.h"
#include "report/run.h"

namespace memvigil {
namespace {

constexpr int kExitCannotRun = 126;
constexpr int kExitNotFound = 127;

struct RunArguments {
  OptionFlags flags;
  std::string allocator;
  bool quiet = false;
  std::vector<std::string> command;
};

std::string new_run_id() {
  return cat(absl::FormatTime("%Y%m%d-%H%M%S-", absl::Now(), absl::UTCTimeZone()),
             hexadecimal(mix(getpid(), monotonic_nanoseconds()) >> 40));
}

// A directory that cannot be used gives way to a temporary one, so that there is still a report.
std::filesystem::path usable_directory(const Settings& settings) {
  // Launchers that srun or mpirun start side by side choose the same folder.
  const std::string job = read_cluster_place(getpid()).job;
  const std::string fallback = cat("memvigil-runs/", job.empty() ? settings.run_id : job);
  std::filesystem::path wanted =
      std::filesystem::absolute(settings.directory.empty() ? fallback : settings.directory);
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

// The launcher's own record of the job, which cannot write how it died.
class LaunchRecord {
 public:
  LaunchRecord(pid_t job, const RunArguments& arguments, const Settings& settings,
               std::optional<OomKills> kills)
      : record_{.identity = read_identity(job)} {
    record_.identity.run_id = settings.run_id;
    record_.identity.command = absl::StrJoin(arguments.command, " ");
    record_.identity.from_launcher = true;
    record_.progress.oom_kills = std::move(kills);
    path_ = cat(settings.directory, "/launcher-", new_run_file_name(record_.identity), kRunFileSuffix);
    save();
  }

  void end(const Ending& ending) {
    record_.ending = ending;
    record_.progress.seconds = monotonic_seconds() - start_;
    save();
  }

  // A scheduler removes the job's cgroup, and its counter, soon after. Returns whether any was needed.
  bool keep_oom_counters(const Run& run) {
    for (const ProcessRecord& process : run.processes) {
      const auto& kills = process.progress.oom_kills;
      if (!kills || (process.ending && !process.ending->signal)) continue;
      if (const auto count = read_oom_kill_count(kills->counter))
        record_.ending->oom_kills[kills->counter] = *count;
    }
    save();
    return !record_.ending->oom_kills.empty();
  }

 private:
  void save() const { replace_file(path_, encode_run_file(record_)); }

  ProcessRecord record_;
  std::string path_;
  double start_ = monotonic_seconds();
};

std::optional<OomKills> own_oom_kills() {
  const std::string counter = oom_kill_counter(find_own_memory_cgroups());
  const auto count = read_oom_kill_count(counter);
  return count ? std::optional(OomKills{machine_id(), counter, *count}) : std::nullopt;
}

void tell_of_deaths(const Run& run) {
  constexpr int kMostTold = 3;
  int told = 0;
  for (const ProcessRecord& process : run.processes) {
    for (const Finding& finding : process.findings) {
      if (finding.kind == Kind::kKilled && told++ < kMostTold)
        write_log(describe_alert(finding, describe_process(process.identity, process.progress.label)));
    }
  }
}

int exit_status(int job_status, const Run& run, const Settings& settings) {
  const auto fails = [&](const ProcessRecord& process) {
    return has_active_finding(process, settings.fail_on);
  };
  if (job_status == 0) return std::ranges::any_of(run.processes, fails) ? kExitFinding : 0;
  // torchrun and its like turn any status of a rank's into their own.
  const auto stopped_to_resume = [](const ProcessRecord& process) {
    return process.progress.steps > 0 && process.ending && process.ending->exit_code == kExitRequeue;
  };
  return settings.checkpoint_and_stop && std::ranges::any_of(run.processes, stopped_to_resume) ? kExitRequeue
                                                                                               : job_status;
}

// A job that is launched once for each rank or host gets one summary, from the launcher of rank 0.
// A launcher with a terminal was started by hand, and gives it too.
std::string summary_for_launcher(const Run& launch) {
  const LocalWitness witness;
  const auto has_peers = [](const ProcessRecord& process) {
    return process.identity.rank && !process.identity.job.empty();
  };
  const auto is_first = [](const ProcessRecord& process) { return process.identity.rank == 0; };
  if (std::ranges::none_of(launch.processes, has_peers)) return closing_summary(launch);
  if (std::ranges::none_of(launch.processes, is_first) && !is_terminal(STDERR_FILENO)) return "";
  Run whole = load_run(launch.directory, launch.id).value_or(launch);
  add_post_mortems(whole, witness);
  return closing_summary(whole);
}

// Processes of the job may start in other directories.
void pass_on_absolute_paths(const Settings& settings, EnvironmentChanges& changes) {
  if (!settings.alert_file.empty())
    changes["MEMVIGIL_ALERT_FILE"] = std::filesystem::absolute(settings.alert_file);
  if (!settings.metrics_directory.empty())
    changes["MEMVIGIL_METRICS_DIR"] = std::filesystem::absolute(settings.metrics_directory);
}

int run_job(const RunArguments& arguments) {
  EnvironmentChanges changes;
  auto settings = arguments.flags.resolve(changes);
  if (!settings.ok()) return usage_error(std::string(settings.status().message()));
  if (const auto status = add_preload(arguments.allocator, changes); !status.ok())
    return usage_error(std::string(status.message()));
  add_python_hooks(changes);
  pass_on_absolute_paths(*settings, changes);
  if (settings->run_id.empty()) settings->run_id = new_run_id();
  settings->directory = usable_directory(*settings);
  changes["MEMVIGIL_RUN_ID"] = settings->run_id;
  changes["MEMVIGIL_DIR"] = settings->directory;
  changes["MEMVIGIL_FAIL_ON"] = std::nullopt;  // judged here, over all processes

  std::optional<OomKills> kills_before = own_oom_kills();
  const auto job = ChildProcess::start(arguments.command, changes);
  if (!job.ok()) {
    usage_error(std::string(job.status().message()));
    rmdir(settings->directory.c_str());
    return absl::IsNotFound(job.status()) ? kExitNotFound : kExitCannotRun;
  }
  LaunchRecord record(job->pid(), arguments, *settings, std::move(kills_before));
  const Ending ending = job->wait();
  record.end(ending);
  const int status = ending.signal ? 128 + *ending.signal : ending.exit_code.value_or(0);

  const LocalWitness witness;
  auto run = load_launch(settings->directory, settings->run_id);
  if (run.ok() && record.keep_oom_counters(*run)) run = load_launch(settings->directory, settings->run_id);
  if (!run.ok()) return status;
  add_post_mortems(*run, witness);
  tell_of_deaths(*run);
  if (!arguments.quiet) write_log(summary_for_launcher(*run));
  return exit_status(status, *run, *settings);
}

}  // namespace

void add_run_command(CLI::App& app, int& exit_code) {
  const auto arguments = std::make_shared<RunArguments>();
  CLI::App& command =
      *app.add_subcommand("run", "Run a job under watch: memvigil run [options] -- python train.py");
  arguments->flags.add_to(command);
  command
      .add_option("--allocator", arguments->allocator,
                  "Run the job over tcmalloc, jemalloc or the library at this path.")
      ->option_text("NAME");
  command.add_flag("-q,--quiet", arguments->quiet, "Print alerts, but no closing summary.");
  command.add_option("command", arguments->command, "The job and its arguments.")->required();
  command.positionals_at_end();
  command.callback([arguments, &exit_code] {
    remember_stderr();
    exit_code = run_job(*arguments);
  });

  CLI::App& reference = *app.add_subcommand("options", "Print the options as a Markdown table.")->group("");
  reference.callback([] { std::cout << option_reference(); });
}

}  // namespace memvigil
