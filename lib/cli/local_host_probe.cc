#include "cli/local_host_probe.h"

#include <cmath>

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "probe/cgroups.h"
#include "probe/proc.h"

namespace memvigil {
namespace {

bool is_running(int pid) {
  const auto stat = read_process_stat(pid);
  // A process whose main thread has ended looks like a zombie while its other threads run.
  return stat && (stat->state != 'Z' || list_directory(cat("/proc/", pid, "/task")).size() > 1);
}

}  // namespace

LocalHostProbe::LocalHostProbe() {
  for (const std::string& name : list_directory("/proc")) {
    const auto pid = static_cast<int>(parse_integer(name).value_or(0));
    if (pid > 0 && is_running(pid)) running_before_.insert(pid);
  }
}

std::optional<bool> LocalHostProbe::is_alive(const ProcessRecord& process) const {
  if (!process.progress.oom_kills || process.progress.oom_kills->machine != machine_) return std::nullopt;
  const int pid = process.identity.pid;
  if (!is_running(pid)) return running_before_.contains(pid);
  return std::abs(read_identity(pid).started - process.identity.started) < 2;
}

std::optional<int64_t> LocalHostProbe::count_now(const OomKills& kills) const {
  return kills.machine == machine_ ? read_oom_kill_count(kills) : std::nullopt;
}

double LocalHostProbe::seconds_since_1970() const {
  return static_cast<double>(nanoseconds_on(CLOCK_REALTIME)) * 1e-9;
}

}  // namespace memvigil
