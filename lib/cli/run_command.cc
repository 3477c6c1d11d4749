#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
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
#include "cli/job_environment.h"
#include "cli/option_flags.h"
#include "probe/cluster.h"
#include "probe/identity.h"
#include "record/run_file.h"
#include "report/run.h"

namespace memvigil {
namespace {

constexpr int kExitFinding = 3;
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
  const std::string job = read_placement(getpid()).job;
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

// Waits for the job, and keeps the launcher's own record of it: the job cannot write how it died.
Ending follow_job(const ChildProcess& job, const RunArguments& arguments, const Settings& settings) {
  const double start = monotonic_seconds();
  ProcessRecord record{.identity = read_identity(job.pid())};
  record.identity.run_id = settings.run_id;
  record.identity.command = absl::StrJoin(arguments.command, " ");
  record.identity.from_launcher = true;
  const std::string path =
      cat(settings.directory, "/launcher-", new_run_file_name(record.identity), kRunFileSuffix);
  replace_file(path, encode_run_file(record));
  record.ending = job.wait();
  record.progress.seconds = monotonic_seconds() - start;
  replace_file(path, encode_run_file(record));
  return *record.ending;
}

bool has_failing_finding(const Run& run, const std::vector<std::string>& kinds) {
  return std::ranges::any_of(run.processes, [&](const ProcessRecord& process) {
    return std::ranges::any_of(process.findings, [&](const Finding& finding) {
      return finding.active && std::ranges::count(kinds, name_of(finding.kind)) > 0;
    });
  });
}

// A job that is launched once for each rank or host gets one summary, from the launcher of rank 0.
// A launcher with a terminal was started by hand, and gives it too.
std::string summary_for_launcher(const Run& launch) {
  const auto has_peers = [](const ProcessRecord& process) {
    return process.identity.rank && !process.identity.job.empty();
  };
  const auto is_first = [](const ProcessRecord& process) { return process.identity.rank == 0; };
  if (std::ranges::none_of(launch.processes, has_peers)) return closing_summary(launch);
  if (std::ranges::none_of(launch.processes, is_first) && !is_terminal(STDERR_FILENO)) return "";
  return closing_summary(load_run(launch.directory, launch.id).value_or(launch));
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

  const auto job = ChildProcess::start(arguments.command, changes);
  if (!job.ok()) {
    usage_error(std::string(job.status().message()));
    rmdir(settings->directory.c_str());
    return absl::IsNotFound(job.status()) ? kExitNotFound : kExitCannotRun;
  }
  const Ending ending = follow_job(*job, arguments, *settings);
  const int status = ending.signal ? 128 + *ending.signal : ending.exit_code.value_or(0);

  const auto run = load_launch(settings->directory, settings->run_id);
  if (!run.ok()) return status;
  if (!arguments.quiet) write_log(summary_for_launcher(*run));
  return status == 0 && has_failing_finding(*run, settings->fail_on) ? kExitFinding : status;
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
