#include "probe/identity.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "probe/proc.h"

namespace memvigil {
namespace {

std::string read_command(int pid) {
  constexpr size_t kLongestCommand = 4096;
  std::string command = read_file(cat("/proc/", pid, "/cmdline")).value_or("").substr(0, kLongestCommand);
  std::ranges::replace(command, '\0', ' ');
  return std::string(trim(command));
}

std::optional<int> read_rank(int pid) {
  const auto rank = parse_integer(trim(read_initial_variable(pid, "RANK").value_or("")));
  return rank && *rank >= 0 && *rank <= INT_MAX ? std::optional(static_cast<int>(*rank)) : std::nullopt;
}

bool has_memvigil_preloaded(int pid) {
  return contains(read_initial_variable(pid, "LD_PRELOAD").value_or(""), "memvigil");
}

}  // namespace

Identity read_identity(int pid) {
  const ProcessStat stat = read_process_stat(pid).value_or(ProcessStat());
  const int64_t boot = keyed_number(read_file("/proc/stat").value_or(""), "btime").value_or(0);
  utsname system{};
  uname(&system);
  return {.host = system.nodename,
          .pid = pid,
          .ppid = stat.ppid,
          .started = static_cast<double>(boot) +
                     static_cast<double>(stat.start_ticks) / static_cast<double>(sysconf(_SC_CLK_TCK)),
          .rank = read_rank(pid),
          .command = read_command(pid)};
}

std::string inherited_run_id() {
  int pid = getpid();
  ProcessStat stat = read_process_stat(pid).value_or(ProcessStat());
  while (stat.ppid > 0 && has_memvigil_preloaded(stat.ppid)) {
    pid = stat.ppid;
    stat = read_process_stat(pid).value_or(ProcessStat());
  }
  const uint64_t boot = hash_text(read_file("/proc/sys/kernel/random/boot_id").value_or(""));
  return hexadecimal(mix(mix(boot, pid), stat.start_ticks) >> 16);
}

bool parent_shares_setting(std::string_view assignment) {
  const size_t equals = assignment.find('=');
  return has_memvigil_preloaded(getppid()) &&
         read_initial_variable(getppid(), assignment.substr(0, equals)) == assignment.substr(equals + 1);
}

std::string new_run_file_name(const Identity& identity) {
  std::string host = identity.host;
  std::ranges::replace(host, '/', '_');
  return cat(host, '-', identity.pid, '-', hexadecimal(mix(getpid(), monotonic_nanoseconds()) >> 32));
}

}  // namespace memvigil
