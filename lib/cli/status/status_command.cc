#include <absl/time/clock.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <set>

#include "alert/log.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/load.h"
#include "cli/local_host_probe.h"
#include "cli/status/process_status.h"
#include "cli/terminal.h"
#include "probe/identity.h"
#include "record/stack_exchange.h"
#include "report/json_report.h"
#include "report/post_mortem.h"
#include "report/run_files.h"
#include "report/status_report.h"

namespace memvigil {
namespace {

struct StatusRequest {
  std::string directory;
  std::string run_id;
  std::string wait = "4";
  bool json = false;
  bool all = false;
  bool watch = false;
};

// A process that was killed wrote no ending. On this host, that need not be waited out.
bool may_answer(const ProcessRecord& process) {
  const Identity& identity = process.identity;
  // One that only the launcher has recorded, such as a shell, has no watch thread.
  if (!has_not_ended(process) || process.progress.bytes.empty()) return false;
  const Identity present = read_identity(identity.pid);
  return present.host != identity.host || !present.command.empty();
}

std::vector<ProcessView> ask_processes(const Run& run, double seconds) {
  std::set<std::string> awaited;
  for (const ProcessRecord& process : run.processes) {
    if (may_answer(process))
      awaited.insert(StackExchange::name_for(process.identity.host, process.identity.pid));
  }
  std::vector<ProcessView> answers;
  if (awaited.empty() || !is_directory(run.directory)) return answers;
  StackExchange exchange(run.directory);
  const auto request = exchange.request_stacks();
  if (!request) {
    std::cerr << warning_line(cat("cannot ask for stacks, since ", run.directory.string(),
                                  " cannot be written: ", error_text(errno)));
    return answers;
  }
  double reminder_due = 0;
  for (const double deadline = monotonic_seconds() + seconds;
       !awaited.empty() && monotonic_seconds() < deadline;) {
    // Again and again, for a process that has only just begun to listen.
    if (monotonic_seconds() >= reminder_due && exchange.attention().raise())
      reminder_due = monotonic_seconds() + 1;
    absl::SleepFor(absl::Milliseconds(100));
    for (ProcessView& view : exchange.read_answers({awaited.begin(), awaited.end()}, *request)) {
      awaited.erase(StackExchange::name_for(view.host, view.pid));
      answers.push_back(std::move(view));
    }
  }
  std::ranges::sort(answers, {},
                    [](const ProcessView& view) { return std::tie(view.rank, view.host, view.pid); });
  return answers;
}

// From the run files alone, so that watching costs the job nothing.
int watch_run(const StatusRequest& request, Run run) {
  constexpr double kFrameInterval = 2;
  for (;;) {
    const LocalHostProbe host_probe;
    const bool is_over = std::ranges::none_of(run.processes, [&](const ProcessRecord& process) {
      return has_not_ended(process) && host_probe.is_alive(process).value_or(true);
    });
    const Overview overview(run);
    show_frame(watch_text(overview, stdout_style(), request.all, is_over), is_over);
    if (is_over) return 0;
    absl::SleepFor(absl::Seconds(kFrameInterval));
    const LocalHostProbe before_reading;
    auto later = load_run(run.directory, run.id, [](size_t, size_t) {});
    if (!later.ok()) return usage_error(std::string(later.status().message()));
    run = std::move(*later);
    add_post_mortems(run, before_reading);
  }
}

int show_status(const StatusRequest& request) {
  const auto seconds = parse_seconds(request.wait);
  if (!seconds) return usage_error(cat("--wait \"", request.wait, "\": expected a time such as 10 or 2min"));
  if (const auto pid = parse_integer(request.directory);
      pid > 0 && pid <= INT_MAX && !std::filesystem::exists(request.directory))
    return show_process_status(static_cast<int>(*pid), *seconds, {request.json, request.all, request.watch});
  auto run = load_for_command(request.directory, request.run_id, "--run");
  if (!run) return kExitUsage;
  if (request.watch) return watch_run(request, std::move(*run));
  const std::vector<ProcessView> answers = ask_processes(*run, *seconds);
  for (const ProcessView& view : answers) {
    for (ProcessRecord& process : run->processes) {
      if (process.identity.pid == view.pid && process.identity.host == view.host && has_not_ended(process))
        process.progress.steps = std::max(process.progress.steps, view.steps);
    }
  }
  std::cout << (request.json ? status_json(*run, answers)
                             : status_text(Overview(*run), answers, stdout_style(), request.all));
  return 0;
}

}  // namespace

void add_status_command(CLI::App& app, int& exit_code) {
  const auto request = std::make_shared<StatusRequest>();
  CLI::App& command =
      *app.add_subcommand("status", "Show a running job's steps, memory, forecast and stacks.");
  command.add_option(
      "DIR", request->directory,
      "A run directory, or the pid of any process. Default: the newest under ./memvigil-runs.");
  command.add_option("--run", request->run_id, "Which run, when DIR holds several. Default: the newest.")
      ->option_text("ID");
  command
      .add_option("--wait", request->wait,
                  "How long to wait for the processes' stacks, or to follow a pid. Default: 4 s.")
      ->option_text("TIME");
  command.add_flag("--all", request->all, "Show every process, stack and frame.");
  CLI::Option* json = command.add_flag("--json", request->json, "Print one JSON object.");
  command
      .add_flag("--watch", request->watch, "Keep the view up to date until the job ends. It shows no stacks.")
      ->excludes(json);
  command.callback([request, &exit_code] { exit_code = show_status(*request); });
}

}  // namespace memvigil
