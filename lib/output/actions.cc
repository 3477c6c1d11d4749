#include "output/actions.h"

#include <unistd.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "base/files.h"
#include "base/text.h"
#include "output/journal.h"
#include "output/shell_command.h"
#include "record/json.h"
#include "runtime/process_state.h"

namespace memvigil {
namespace {

// The job's own, less what would have the command watched, and acted on in its turn.
std::vector<std::string> command_environment(const Finding& finding, const std::string& directory) {
  std::vector<std::string> environment{
      cat("MEMVIGIL_FINDING_KIND=", name_of(finding.kind)), cat("MEMVIGIL_FINDING_MESSAGE=", finding.message),
      cat("MEMVIGIL_FINDING_PID=", getpid()), cat("MEMVIGIL_DIR=", directory)};
  const std::string initial = read_file("/proc/self/environ").value_or("");
  for (size_t at = 0; at < initial.size();) {
    const std::string_view assignment = &initial[at];
    if (contains(assignment, "=") && !assignment.starts_with("MEMVIGIL_") &&
        !assignment.starts_with("LD_PRELOAD="))
      environment.emplace_back(assignment);
    at += assignment.size() + 1;
  }
  return environment;
}

}  // namespace

void Actions::start() {
  if (!settings().command.empty()) has_thread_ = queue_.start();
}

void Actions::act_on(const Finding& finding, bool in_worker) {
  const std::vector<std::string>& kinds = settings().act_on;
  if (!kinds.empty() && std::ranges::count(kinds, name_of(finding.kind)) == 0) return;
  if (!settings().command.empty()) run_command(finding);
  if (settings().signal == 0) return;
  // An orphan's new parent is a stranger.
  const bool to_parent = in_worker && getppid() == journal_.identity().ppid && getppid() > 0;
  send_signal(to_parent ? getppid() : getpid());
}

// The signal may be the end, so the run file, the alert and the command come first.
void Actions::send_signal(int pid) {
  journal_.log_queue().post([this, pid] {
    journal_.writer().queue().flush(0.5);
    wait_until_started(0.5);
    journal_.log_queue().post([this, pid] {
      if (kill(pid, settings().signal) != 0)
        journal_.warn(cat("--signal could not be sent to pid ", pid, ": ", error_text(errno)));
    });
  });
}

void Actions::run_command(const Finding& finding) {
  const auto run = [this, finding, json = json_text(public_json(finding, journal_.identity()))] {
    journal_.writer().queue().flush(0.5);  // the command may ask for a report
    const ShellCommand command(settings().command, json + '\n',
                               command_environment(finding, journal_.writer().directory()));
    --waiting_;
    started_.notify();
    const std::string problem = command.wait(settings().action_timeout);
    const std::string output = command.output();
    std::string lines;
    for (const std::string_view line : split(output, "\n"))
      lines += cat("memvigil: exec: ", printable(line), '\n');
    if (!lines.empty()) journal_.say(lines);
    if (!problem.empty()) journal_.warn(cat("the --exec command ", problem, ". The job goes on"));
  };
  ++waiting_;
  if (has_thread_ && queue_.post(run)) return;
  --waiting_;
  journal_.warn(cat("the --exec command was not run for this ", name_of(finding.kind), ": ",
                    has_thread_ ? "too many wait already" : "no thread could be made"));
}

void Actions::wait_until_started(double seconds) {
  started_.wait_until([this] { return waiting_ == 0; }, seconds);
}

void Actions::finish(double seconds) {
  if (!has_thread_) return;
  if (!queue_.flush(seconds))
    journal_.warn("the --exec command has not finished, and the job exits without it");
  journal_.log_queue().flush(1);
}

bool has_failed(Journal& journal) {
  const std::vector<std::string>& kinds = settings().fail_on;
  if (kinds.empty()) return false;
  if (has_active_finding(journal.record(), kinds)) return true;
  const std::string& directory = journal.writer().directory();
  const Identity& own = journal.identity();
  return std::ranges::any_of(list_directory(directory), [&](const std::string& name) {
    if (!name.ends_with(kRunFileSuffix)) return false;
    const auto other = decode_run_file(read_file(cat(directory, '/', name)).value_or("")).record;
    return other && other->identity.run_id == own.run_id && other->identity.host == own.host &&
           other->identity.ppid == own.pid && has_active_finding(*other, kinds);
  });
}

}  // namespace memvigil
