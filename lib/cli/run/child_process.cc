#include "cli/run/child_process.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "alert/log.h"
#include "base/clock.h"
#include "base/masking.h"
#include "base/text.h"
#include "probe/proc.h"

namespace memvigil {
namespace {

sigset_t set_of(std::initializer_list<int> numbers) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : numbers) sigaddset(&signals, number);
  return signals;
}

sigset_t all_signals() {
  sigset_t signals;
  sigfillset(&signals);
  return signals;
}

// Returns an errno value.
int become_job(std::vector<std::string>& command, const EnvironmentChanges& changes,
               const InheritedSignals& inherited) {
  std::vector<std::string> environment = changed_environment(changes);
  inherited.restore();
  execvpe(command[0].c_str(), pointers_to(command).data(), pointers_to(environment).data());
  return errno;
}

void take_default_action(int signal) {
  const auto action = std::signal(signal, SIG_DFL);
  const sigset_t only = set_of({signal});
  kill(getpid(), signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  sigprocmask(SIG_BLOCK, &only, nullptr);
  std::signal(signal, action);
}

// Whom the signal would have reached without the launcher, and has not. Zero for nobody.
pid_t missed_by(const siginfo_t& signal, pid_t job, const GroupListener& listener) {
  const bool from_a_process = signal.si_code <= 0;
  if (!from_a_process && signal.si_signo == SIGCHLD) return 0;
  if (from_a_process && (signal.si_pid == getpid() || listener.has_sent(signal))) return 0;
  const bool from_job = from_a_process && signal.si_pid == job;
  // A job that makes a group of its own, as `timeout` does, would have led this one.
  if (listener.got_too(signal)) return !from_job && getpgid(job) != getpgrp() ? job : 0;
  if (from_job) return getppid();
  // An alarm survives exec, but no fork. The kernel sends a hang-up to a session's leader alone.
  const bool is_for_leader =
      (signal.si_signo == SIGHUP || signal.si_signo == SIGCONT) && getsid(0) == getpid();
  return from_a_process || signal.si_signo == SIGALRM || is_for_leader ? job : 0;
}

void pass_on_signals(pid_t job, const GroupListener& listener, std::optional<int>& asked_by) {
  const sigset_t all = all_signals();
  constexpr timespec kAtOnce{};
  for (siginfo_t signal{}; sigtimedwait(&all, &signal, &kAtOnce) > 0;) {
    if (signal.si_signo == SIGTERM || signal.si_signo == SIGINT) asked_by = signal.si_signo;
    const pid_t receiver = missed_by(signal, job, listener);
    if (receiver == 0) continue;
    if (signal.si_code == SI_QUEUE) {
      sigqueue(receiver, signal.si_signo, signal.si_value);
    } else {
      kill(receiver, signal.si_signo);
    }
  }
}

// A job that has made a group of its own would have led this one, and so have had its terminal.
bool hand_terminal_to(pid_t job) {
  const File terminal(open("/dev/tty", O_RDWR | O_CLOEXEC));
  return getpgrp() == getpid() && getpgid(job) == job && tcgetpgrp(terminal.descriptor()) == getpgrp() &&
         tcsetpgrp(terminal.descriptor(), job) == 0 && kill(-job, SIGCONT) == 0;
}

void stop_with(pid_t job, int signal, const GroupListener& listener) {
  if ((signal == SIGTTIN || signal == SIGTTOU) && hand_terminal_to(job)) return;
  listener.while_stopped_with_job([&] { take_default_action(signal); });
}

// A hung disk can hold a thread of memvigil's in a job that has ended. Then no wait ever tells of the end.
std::optional<int> status_behind_stuck_threads(pid_t job) {
  const auto stat = read_process_stat(job);
  if (!stat || stat->state != 'Z') return std::nullopt;
  const auto is_ending = [&](const std::string& tid) {
    constexpr int64_t kKillBit = 1 << (SIGKILL - 1);
    const std::string status = read_file(cat("/proc/", job, "/task/", tid, "/status")).value_or("");
    const size_t pending = status.find("SigPnd:\t");
    const bool is_killed = pending != std::string::npos &&
                           (parse_integer(status.substr(pending + 20, 4), 16).value_or(0) & kKillBit) != 0;
    return parse_integer(tid) == job ||
           (status.starts_with("Name:\tmemvigil") && (is_killed || !contains(status, "VmSize")));
  };
  if (!std::ranges::all_of(list_directory(cat("/proc/", job, "/task")), is_ending)) return std::nullopt;
  return stat->wait_status;
}

int await_status(pid_t job, const GroupListener& listener, AlertRelay& relay,
                 const std::function<bool()>& meanwhile, std::optional<int>& asked_by) {
  constexpr int kLookMilliseconds = 1000;
  constexpr int kCloseLookMilliseconds = 200;
  int pause = kLookMilliseconds;
  double stuck_check_due = 0;
  const sigset_t all = all_signals();
  const File signals(signalfd(-1, &all, SFD_CLOEXEC));
  std::array<pollfd, 2> news{{{signals.descriptor(), POLLIN, 0}, {relay.descriptor(), POLLIN, 0}}};
  for (bool was_stuck = false;;) {
    pass_on_signals(job, listener, asked_by);
    int status = 0;
    // As pid 1 of a container the launcher inherits orphans, and must reap them too.
    const pid_t changed = waitpid(-1, &status, WNOHANG | WUNTRACED);
    if (changed == job && !WIFSTOPPED(status)) return status;
    if (changed == job) stop_with(job, WSTOPSIG(status), listener);
    if (changed > 0) continue;
    if (poll(news.data(), news.size(), pause) > 0) {
      if (news[1].revents != 0) relay.pass_on(write_log);
      continue;
    }
    pause = meanwhile() ? kCloseLookMilliseconds : kLookMilliseconds;
    if (monotonic_seconds() < stuck_check_due) continue;
    stuck_check_due = monotonic_seconds() + 0.9;
    const auto hidden_status = status_behind_stuck_threads(job);
    if (hidden_status && was_stuck) return *hidden_status;
    was_stuck = hidden_status.has_value();
  }
}

// From here on, the launcher can be interrupted if the job could.
void stop_passing_on_interrupts(const sigset_t& inherited_mask) {
  for (const int signal : {SIGINT, SIGTERM}) {
    std::signal(signal, std::signal(signal, SIG_IGN));  // drops any that was meant for the job
    const sigset_t only = set_of({signal});
    if (sigismember(&inherited_mask, signal) == 0) sigprocmask(SIG_UNBLOCK, &only, nullptr);
  }
}

}  // namespace

InheritedSignals::InheritedSignals() {
  const sigset_t of_writes = set_of({SIGPIPE, SIGXFSZ, SIGTTOU});
  sigprocmask(SIG_BLOCK, &of_writes, &mask_);
  const struct sigaction by_default {};
  sigaction(SIGCHLD, &by_default, &child_action_);
}

void InheritedSignals::restore() const {
  sigaction(SIGCHLD, &child_action_, nullptr);
  sigprocmask(SIG_SETMASK, &mask_, nullptr);
}

absl::StatusOr<ChildProcess> ChildProcess::start(std::vector<std::string> command,
                                                 const EnvironmentChanges& changes,
                                                 const InheritedSignals& inherited) {
  const sigset_t all = all_signals();
  sigprocmask(SIG_BLOCK, &all, nullptr);
  const auto failure = [&](int error) {
    return absl::ErrnoToStatus(error, absl::StrCat("cannot run ", masked_command({command.data(), 1})));
  };
  std::array<int, 2> ends{};
  const pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? fork() : -1;
  if (pid < 0) return failure(become_job(command, changes, inherited));
  const File line(ends[pid == 0 ? 1 : 0]);
  close(ends[pid == 0 ? 0 : 1]);
  int error = 0;
  if (pid == 0) {
    // Whoever kills the launcher outright means to kill the job.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (read(line.descriptor(), &error, sizeof error) > 0) error = become_job(command, changes, inherited);
    _exit(write(line.descriptor(), &error, sizeof error) == sizeof error ? 0 : 1);
  }
  // The listener starts after the job's process, so it hears no signal that the job has missed, and before
  // the job's program, so it misses none either.
  ChildProcess job(pid, inherited.mask());
  const bool has_started = write(line.descriptor(), &error, sizeof error) < 0 ||
                           read(line.descriptor(), &error, sizeof error) <= 0;
  if (has_started) return job;
  waitpid(pid, nullptr, 0);
  return failure(error);
}

Ending ChildProcess::wait(AlertRelay& relay, const std::function<bool()>& meanwhile) {
  Ending ending;
  const int status = await_status(pid_, *listener_, relay, meanwhile, ending.asked_by);
  listener_.reset();
  stop_passing_on_interrupts(inherited_mask_);
  WIFSIGNALED(status) ? ending.signal = WTERMSIG(status) : ending.exit_code = WEXITSTATUS(status);
  return ending;
}

void die_of(int signal) {
  prctl(PR_SET_DUMPABLE, 0);
  take_default_action(signal);
}

}  // namespace memvigil
