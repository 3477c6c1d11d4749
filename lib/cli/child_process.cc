#include "cli/child_process.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/masking.h"

namespace memvigil {
namespace {

// Job control stays with the terminal, which stops and continues the whole group.
sigset_t handled_signals() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int kept : {SIGTSTP, SIGTTIN, SIGTTOU}) sigdelset(&signals, kept);
  return signals;
}

[[noreturn]] void become_job(std::vector<std::string>& command, const EnvironmentChanges& changes,
                             int report) {
  // Whoever kills the launcher outright means to kill the job.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::vector<std::string> environment = changed_environment(changes);
  execvpe(command[0].c_str(), pointers_to(command).data(), pointers_to(environment).data());
  const int error = errno;
  _exit(write(report, &error, sizeof error) == sizeof error ? 0 : 1);
}

bool must_pass_on(const siginfo_t& signal, pid_t job, const GroupListener& listener) {
  const bool was_for_the_group = listener.got_too(signal);
  const bool from_a_process = signal.si_code <= 0;
  if (from_a_process && (signal.si_pid == job || signal.si_pid == getpid())) return false;
  // Without the launcher, a job that makes a group of its own, as `timeout` does, would have led this one.
  if (was_for_the_group) return getpgid(job) != getpgrp();
  // The kernel sends a hang-up to a session's leader alone.
  return from_a_process || (signal.si_signo == SIGHUP && getsid(0) == getpid());
}

// From here on, the launcher can be interrupted.
void stop_passing_on_interrupts() {
  sigset_t interrupts;
  sigemptyset(&interrupts);
  for (const int signal : {SIGINT, SIGTERM}) {
    std::signal(signal, SIG_IGN);  // drops any that was meant for the job
    std::signal(signal, SIG_DFL);
    sigaddset(&interrupts, signal);
  }
  sigprocmask(SIG_UNBLOCK, &interrupts, nullptr);
}

}  // namespace

absl::StatusOr<ChildProcess> ChildProcess::start(std::vector<std::string> command,
                                                 const EnvironmentChanges& changes) {
  std::array<int, 2> report{};
  if (pipe2(report.data(), O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "cannot make a pipe");
  const sigset_t handled = handled_signals();
  sigset_t inherited_mask;
  sigprocmask(SIG_BLOCK, &handled, &inherited_mask);
  const auto inherited_action = std::signal(SIGCHLD, SIG_DFL);

  const pid_t pid = fork();
  if (pid < 0) return absl::ErrnoToStatus(errno, "cannot start a process");
  if (pid == 0) {
    std::signal(SIGCHLD, inherited_action);
    sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
    become_job(command, changes, report[1]);
  }
  close(report[1]);
  int error = 0;
  const bool failed = read(report[0], &error, sizeof error) > 0;
  close(report[0]);
  if (!failed) return ChildProcess(pid);
  waitpid(pid, nullptr, 0);
  return absl::ErrnoToStatus(error, absl::StrCat("cannot run ", masked_command({command.data(), 1})));
}

Ending ChildProcess::wait() {
  const sigset_t handled = handled_signals();
  int status = 0;
  // As pid 1 of a container the launcher inherits orphans, and must reap them too.
  for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) != pid_;) {
    siginfo_t signal{};
    if (ended > 0 || sigwaitinfo(&handled, &signal) < 0 || signal.si_signo == SIGCHLD) continue;
    if (must_pass_on(signal, pid_, *listener_)) kill(pid_, signal.si_signo);
  }
  listener_.reset();
  stop_passing_on_interrupts();
  return WIFSIGNALED(status) ? Ending{.signal = WTERMSIG(status)} : Ending{.exit_code = WEXITSTATUS(status)};
}

}  // namespace memvigil
