#include <absl/cleanup/cleanup.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_format.h>
#include <absl/time/clock.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>

#include "alert/starter.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/debugger.h"
#include "cli/install_layout.h"
#include "cli/option_flags.h"
#include "cli/run_directory.h"
#include "cli/safe_point.h"
#include "probe/proc.h"

namespace memvigil {
namespace {

constexpr double kSecondsForSafePoint = 20;

struct AttachRequest {
  OptionFlags flags;
  int pid = 0;
};

absl::Status refusal(const std::string& text) { return absl::FailedPreconditionError(text); }

absl::Status check_target(int pid) {
  const std::string process = cat("/proc/", pid);
  const std::string status = read_file(process + "/status").value_or("");
  if (!contains(status, "VmSize") || keyed_number(status, "Tgid") != pid)
    return refusal(cat("there is no running process ", pid));
  if (!File(process + "/mem", O_RDONLY)) {
    return refusal(cat("you may not trace process ", pid,
                       ". Use sudo; in a container, add the capability SYS_PTRACE. `memvigil status ", pid,
                       "` works without that"));
  }
  if (const auto tracer = keyed_number(status, "TracerPid"); tracer > 0)
    return refusal(cat("process ", pid, " is being traced by process ", *tracer));
  if (contains(status, "\nState:\tT"))
    return refusal(cat("process ", pid, " is stopped: send it SIGCONT first"));
  const std::string maps = read_file(process + "/maps").value_or("");
  if (contains(maps, "/libmemvigil")) return refusal(cat("process ", pid, " has memvigil already"));
  if (!contains(maps, "/libc.so.6") && !contains(maps, "/libc-2."))
    return refusal(cat("process ", pid, " does not use a shared glibc, so no library can join it"));
  if (read_link(process + "/ns/mnt") != read_link("/proc/self/ns/mnt") &&
      !std::filesystem::exists(cat(process, "/root", library_path().string())))
    return refusal(
        cat("process ", pid, " sees other files. Install memvigil in its container, and attach from there"));
  return absl::OkStatus();
}

// An old gdb cannot give a new processor's registers back, and leaves the process broken. So a child goes
// first.
absl::Status try_on_own_child() {
  const auto started = Debugger::start();
  if (!started.ok()) return started.status();
  Debugger& debugger = **started;
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_PTRACER, getppid());
    while (true) pause();
  }
  if (child < 0) return absl::ErrnoToStatus(errno, "cannot start a process");
  const bool works = debugger.attach(child) && debugger.evaluate("((int (*)())getpid)()") == child;
  const std::string said = debugger.last_output();
  debugger.detach();
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  return works ? absl::OkStatus()
               : refusal(cat("this gdb cannot call a function here, and a newer one may: ", said));
}

// It runs between two bytecodes of the job's main thread, so it only starts another, and binds no name.
std::string python_for_hooks() {
  const std::string script = absl::BytesToHexString((python_boot_path() / "attached.py").string());
  return cat(
      R"py(__import__("builtins").exec("import _thread, os; __file__ = os.fsdecode(bytes.fromhex(')py",
      script,
      R"py(')); _thread.start_new_thread(exec, (os.read(d := os.open(__file__, 0), 65536), globals())); os.close(d)", {}))py");
}

absl::Status leave_instructions(const std::string& link, const EnvironmentChanges& changes) {
  std::string assignments;
  for (const std::string& assignment : changed_environment(changes)) {
    if (assignment.starts_with("MEMVIGIL_")) assignments += cat(assignment, '\0');
  }
  const bool is_written = symlink(library_path().c_str(), link.c_str()) == 0 &&
                          replace_file(cat(link, kAttachSettingsSuffix), assignments) &&
                          replace_file(cat(link, kAttachPythonSuffix), python_for_hooks());
  return is_written ? absl::OkStatus() : absl::ErrnoToStatus(errno, cat("cannot write ", link));
}

absl::Status load_library(Debugger& debugger, const std::string& link, uint64_t load_lock) {
  const auto error_address = debugger.evaluate("((long (*)())__errno_location)()");
  if (!error_address) return refusal(cat("gdb could not call a function: ", debugger.last_output()));
  const std::string error = cat("*(int*)", *error_address);
  const int64_t error_before = debugger.evaluate(error).value_or(0);
  // Else another thread could get in first, and a constructor there wait for a lock that this thread holds.
  debugger.evaluate(cat("((int (*)(long))pthread_mutex_lock)(", load_lock, ')'));
  const auto path = debugger.evaluate_beside_threads(cat("(char*)", debugger_text(link)));  // calls malloc
  const std::string load = cat("((long (*)(long, int))dlopen)(", path.value_or(0), ", ", RTLD_NOW, ')');
  const int64_t handle = path ? debugger.evaluate_beside_threads(load).value_or(0) : 0;
  if (handle == 0)
    debugger.run(cat("printf \"%s\", (char*)",
                     debugger.evaluate_beside_threads("((long (*)())dlerror)()").value_or(0)));
  const std::string said = debugger.last_output();
  debugger.evaluate(cat("((int (*)(long))pthread_mutex_unlock)(", load_lock, ')'));
  debugger.evaluate(cat(error, " = ", error_before));
  return handle != 0 ? absl::OkStatus() : refusal(cat("the process could not load memvigil: ", said));
}

absl::Status enter_at_safe_point(Debugger& debugger, int pid, const std::string& link) {
  for (const double deadline = monotonic_seconds() + kSecondsForSafePoint; monotonic_seconds() < deadline;) {
    absl::SleepFor(absl::Milliseconds(50));
    if (waits_at_unsafe_point(pid)) continue;
    StoppedThread thread{.pid = pid, .usual_blocked_signals = read_blocked_signals(pid)};
    if (!debugger.attach(pid)) return refusal(cat("gdb could not attach: ", debugger.last_output()));
    const absl::Cleanup detach = [&] { debugger.detach(); };
    thread.address = debugger.evaluate("$pc").value_or(0);
    thread.stack_pointer = debugger.evaluate("$sp").value_or(0);
    thread.loader_state = debugger.evaluate("&_rtld_global").value_or(0);
    const std::string place_of_malloc = debugger.run("info symbol malloc");
    thread.program_has_malloc =
        contains(place_of_malloc, "section .text") && !contains(place_of_malloc, "/libc");
    if (const auto lock = load_lock_at_safe_point(thread)) return load_library(debugger, link, *lock);
  }
  return refusal(
      cat("its main thread never left the C library, as when it waits for a lock. See `memvigil status ", pid,
          '`'));
}

absl::Status attach(AttachRequest& request) {
  EnvironmentChanges changes;
  become_launcher("");  // for its own warnings
  auto settings = request.flags.resolve(changes);
  if (!settings.ok()) return settings.status();
  if (absl::Status status = check_target(request.pid); !status.ok()) return status;
  if (absl::Status status = try_on_own_child(); !status.ok()) return status;
  const auto debugger = Debugger::start();
  if (!debugger.ok()) return debugger.status();

  const bool is_new_directory = settings->directory.empty() || !std::filesystem::exists(settings->directory);
  const bool is_default = settings->directory.empty();
  place_run(*settings, changes);
  changes["MEMVIGIL_DIR"] = settings->directory = make_run_directory(settings->directory, is_default);
  // Under sudo, the job must still be able to write there.
  struct stat owner {};
  if (is_new_directory && stat(cat("/proc/", request.pid).c_str(), &owner) == 0 &&
      owner.st_uid != geteuid() && lchown(settings->directory.c_str(), owner.st_uid, owner.st_gid) != 0)
    return absl::ErrnoToStatus(errno, cat("cannot give ", settings->directory, " to the job's user"));
  const std::string folder = cat(settings->directory, "/.attach-", request.pid);
  const std::string link = cat(folder, '/', kAttachLink);
  absl::Status status = make_directories(folder, 0755)
                            ? leave_instructions(link, changes)
                            : absl::ErrnoToStatus(errno, cat("cannot make ", folder));
  if (status.ok()) status = enter_at_safe_point(**debugger, request.pid, link);
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
  if (!status.ok() && is_new_directory) rmdir(settings->directory.c_str());
  if (status.ok()) {
    std::cerr << "memvigil: watching pid " << request.pid
              << ". Alerts go to its stderr. See: memvigil status " << printable(settings->directory) << '\n';
  }
  return status;
}

}  // namespace

void add_attach_command(CLI::App& app, int& exit_code) {
  const auto request = std::make_shared<AttachRequest>();
  CLI::App& command =
      *app.add_subcommand("attach", "Start watching a process that is already running. Needs gdb.");
  request->flags.add_to(command);
  command.add_option("PID", request->pid, "The process.")->required()->check(CLI::PositiveNumber);
  command.callback([request, &exit_code] {
    const absl::Status status = attach(*request);
    exit_code = status.ok() ? 0 : usage_error(std::string(status.message()));
  });
}

}  // namespace memvigil
