#include "cli/debugger.h"

#include <absl/strings/str_format.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/files.h"
#include "base/text.h"
#include "cli/environment.h"

namespace memvigil {

absl::StatusOr<std::unique_ptr<Debugger>> Debugger::start() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return absl::ErrnoToStatus(errno, "cannot talk to gdb");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, ends[1], descriptor);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  std::vector<std::string> command{"gdb", "--quiet", "--nx", "--readnever"};
  std::vector<std::string> environment =
      changed_environment({{"DEBUGINFOD_URLS", std::nullopt}, {"LD_PRELOAD", std::nullopt}, {"LC_ALL", "C"}});
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, "gdb", &actions, &attributes, pointers_to(command).data(),
                                 pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    return absl::NotFoundError(
        "attach needs gdb: install it, as with `apt install gdb` or `conda install gdb`");
  }
  std::unique_ptr<Debugger> debugger(new Debugger(pid, ends[0]));
  for (const char* setting : {"prompt", "confirm off", "pagination off", "width 0", "auto-load off",
                              "language c", "auto-solib-add off", "print thread-events off",
                              "unwindonsignal on", "breakpoint always-inserted on"})
    debugger->run(cat("set ", setting));
  debugger->run("handle all SIGINT nostop noprint pass");
  return debugger;
}

Debugger::~Debugger() {
  close(socket_);  // it detaches, and ends
  waitpid(pid_, nullptr, 0);
}

std::string Debugger::run(const std::string& command) {
  constexpr std::string_view kEnd = "@memvigil@";
  const std::string lines = cat(command, "\necho ", kEnd, "\\n\n");
  output_.clear();
  if (send(socket_, lines.data(), lines.size(), MSG_NOSIGNAL) != std::ssize(lines)) return output_;
  std::array<char, 4096> buffer{};
  while (!contains(output_, kEnd)) {
    const ssize_t size = read(socket_, buffer.data(), buffer.size());
    if (size <= 0) break;
    output_.append(buffer.data(), size);
  }
  return output_ = trim(std::string_view(output_).substr(0, output_.find(kEnd)));
}

std::optional<int64_t> Debugger::evaluate(const std::string& expression) {
  constexpr std::string_view kMark = "@value ";
  run(cat("printf \"", kMark, "%ld\\n\", (long)(", expression, ')'));
  const size_t mark = output_.rfind(kMark);
  return mark == std::string::npos ? std::nullopt : parse_integer(trim(output_.substr(mark + kMark.size())));
}

std::optional<int64_t> Debugger::evaluate_beside_threads(const std::string& expression) {
  lift_loader_breakpoints();
  run("set scheduler-locking off");
  const auto value = evaluate(expression);
  const std::string said = output_;
  restart_interrupted_calls();
  run("set scheduler-locking on");
  output_ = said;
  return value;
}

// At each of these gdb would stop and resume every thread, and it has no command to turn them off. It still
// shows the code that lay there, and puts that back itself in the end.
void Debugger::lift_loader_breakpoints() {
  const std::string listing = run("maint info breakpoints");
  const File memory(cat("/proc/", target_, "/mem"), O_WRONLY);
  for (const std::string_view line : split(listing, "\n")) {
    const size_t start = line.find(" 0x");
    if (!contains(line, "shlib events") || start == std::string_view::npos) continue;
    const auto address = parse_integer(split(line.substr(start + 3), " ").front(), 16);
    const auto code = address ? evaluate(cat("*(unsigned*)", *address)) : std::nullopt;
    const auto word = static_cast<uint32_t>(code.value_or(0));
    if (code && pwrite(memory.descriptor(), &word, sizeof word, *address) < 0) return;
  }
}

// A stop makes epoll_wait() and its like fail with EINTR, though no signal came. The kernel's own code for
// "again, unless a handler runs" undoes that. close() must not be repeated. Only x86-64 has these registers.
void Debugger::restart_interrupted_calls() {
  constexpr int kRestartWithoutHandler = 514;
  run(cat("thread apply all -s -q set $rax = $rax == -", EINTR,
          " && $orig_rax >= 0 && $orig_rax != ", SYS_close, " ? -", kRestartWithoutHandler, " : $rax"));
}

bool Debugger::attach(int pid) {
  target_ = pid;
  const std::string said = run(cat("attach ", pid));
  run("sharedlibrary /libc[.-]\\|/ld-\\|/libdl[.-]");
  restart_interrupted_calls();
  run("thread 1");
  run("set scheduler-locking on");
  const bool is_stopped = evaluate("$sp").has_value();
  output_ = said;
  return is_stopped;
}

void Debugger::detach() { run("detach"); }

std::string debugger_text(std::string_view text) {
  std::string escaped;
  for (const unsigned char letter : text) escaped += absl::StrFormat("\\%03o", letter);
  return cat('"', escaped, '"');
}

}  // namespace memvigil
