#include "runtime/disk_probe.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "base/clock.h"
#include "base/local_files.h"
#include "runtime/scoped_signal_block.h"

namespace memvigil {
namespace {

// As far as it exists.
bool is_local(const LocalFiles& local, const std::string& path) {
  const std::string within = path.substr(0, local.existing_size(path)) + "/.";
  return local.existing_size(within) == within.size();
}

}  // namespace

void knock_at(const std::string& path) {
  struct statx status {};
  statx(AT_FDCWD, path.c_str(), AT_STATX_FORCE_SYNC, STATX_MTIME, &status);
}

bool disks_answer(std::set<std::string> paths, double patience) {
  constexpr double kTimeBetweenTries = 60;
  constexpr long kCloseRange = 436;
  static constinit std::atomic<double> next_try = 0;
  const LocalFiles local("/");
  std::erase_if(paths,
                [&](const std::string& path) { return !path.starts_with('/') || is_local(local, path); });
  if (paths.empty()) return true;
  if (monotonic_seconds() < next_try) return false;
  const ScopedSignalBlock signals_blocked;
  const long child =
      syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);  // with no fork handler, and no signal at its end
  if (child == 0) {
    syscall(kCloseRange, 0U, ~0U, 0U);
    for (const std::string& path : paths) knock_at(path);
    syscall(SYS_exit_group, 0);
  }
  if (child < 0) return false;
  constexpr timespec kPause{.tv_nsec = 500'000};
  for (const double deadline = monotonic_seconds() + patience; monotonic_seconds() < deadline;) {
    if (syscall(SYS_wait4, child, nullptr, __WALL | WNOHANG, nullptr) != 0) return true;
    syscall(SYS_nanosleep, &kPause, nullptr);
  }
  kill(static_cast<pid_t>(child), SIGKILL);
  next_try = monotonic_seconds() + kTimeBetweenTries;
  return false;
}

}  // namespace memvigil
