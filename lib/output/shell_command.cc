#include "output/shell_command.h"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "base/text.h"
#include "base/units.h"

namespace memvigil {
namespace {

constexpr int kStatusDescriptor = 3;
constexpr const char* kReportingScript = R"(/bin/sh -c "$1" 3>&-; echo $? >&3)";

// Clear of the numbers that the command gets them under.
File memory_file() {
  const File made(memfd_create("memvigil", MFD_CLOEXEC));
  return File(fcntl(made.descriptor(), F_DUPFD_CLOEXEC, kStatusDescriptor + 1));
}

std::string start_of(const File& file, size_t size) {
  std::string text(size, '\0');
  text.resize(file.read_at(0, text.data(), size));
  return text;
}

struct Spawn {
  posix_spawn_file_actions_t files{};
  posix_spawnattr_t attributes{};
  std::array<const char*, 6> arguments{};
  std::vector<char*> environment;
  pid_t pid = 0;
  int error = 0;
};

int spawn_and_leave(void* argument) {
  auto& spawn = *static_cast<Spawn*>(argument);
  spawn.error = posix_spawn(&spawn.pid, spawn.arguments[0], &spawn.files, &spawn.attributes,
                            const_cast<char**>(spawn.arguments.data()), spawn.environment.data());
  return 0;
}

// The go-between has no exit signal, which also hides it from wait(). It copies no memory, as fork() would.
void spawn_as_orphan(Spawn& spawn) {
  std::vector<char> stack(128 * kKiB);
  const pid_t between = clone(spawn_and_leave, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK, &spawn);
  if (between < 0) {
    spawn.error = errno;
  } else {
    waitpid(between, nullptr, __WALL);
  }
}

}  // namespace

ShellCommand::ShellCommand(const std::string& command, std::string_view input,
                           std::vector<std::string> environment)
    : input_(memory_file()), output_(memory_file()), status_(memory_file()) {
  if (!input_ || !output_ || !status_ || !write_all(input_.descriptor(), input)) {
    error_ = errno;
    return;
  }
  lseek(input_.descriptor(), 0, SEEK_SET);
  Spawn spawn{.arguments = {"/bin/sh", "-c", kReportingScript, "memvigil-exec", command.c_str(), nullptr}};
  for (std::string& assignment : environment) spawn.environment.push_back(assignment.data());
  spawn.environment.push_back(nullptr);

  posix_spawn_file_actions_init(&spawn.files);
  int number = 0;
  for (const File* file : {&input_, &output_, &output_, &status_})
    posix_spawn_file_actions_adddup2(&spawn.files, file->descriptor(), number++);
  sigset_t signals;
  posix_spawnattr_init(&spawn.attributes);
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&spawn.attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&spawn.attributes, &signals);
  posix_spawnattr_setflags(&spawn.attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  spawn_as_orphan(spawn);
  posix_spawn_file_actions_destroy(&spawn.files);
  pid_ = spawn.pid;
  error_ = spawn.error == 0 && pid_ <= 0 ? ECHILD : spawn.error;
}

std::string ShellCommand::wait(double seconds) const {
  constexpr useconds_t kPollMicroseconds = 20'000;
  if (error_ != 0) return cat("could not start: ", error_text(error_));
  for (int64_t waited = 0; static_cast<double>(waited) < seconds * 1e6; waited += kPollMicroseconds) {
    usleep(kPollMicroseconds);
    const bool is_gone = kill(-pid_, 0) != 0;
    if (const auto status = parse_integer(trim(start_of(status_, 8))))
      return *status == 0 ? "" : cat("failed with status ", *status);
    if (is_gone) return "was killed";
  }
  kill(-pid_, SIGKILL);
  return cat("hung, and was killed after ", format_seconds(seconds));
}

std::string ShellCommand::output() const { return start_of(output_, 2 * kKiB); }

}  // namespace memvigil
