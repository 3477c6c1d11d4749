#include "probe/identity.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>

#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/masking.h"
#include "base/text.h"
#include "probe/cluster.h"
#include "probe/proc.h"

namespace memvigil {
namespace {

std::string read_command(int pid) {
  const std::string text = read_file(cat("/proc/", pid, "/cmdline")).value_or("");
  std::vector<std::string> words;
  for (size_t at = 0; at < text.size(); at += words.back().size() + 1) words.emplace_back(&text[at]);
  return masked_command_of(pid, words);
}

Identity read_identity_at(const ClusterPlace& place, int pid) {
  const ProcessStat stat = read_process_stat(pid).value_or(ProcessStat());
  const int64_t boot = keyed_number(read_file("/proc/stat").value_or(""), "btime").value_or(0);
  utsname system{};
  uname(&system);
  return {.host = place.host.empty() ? system.nodename : place.host,
          .pid = pid,
          .ppid = stat.ppid,
          .started = static_cast<double>(boot) +
                     static_cast<double>(stat.start_ticks) / static_cast<double>(sysconf(_SC_CLK_TCK)),
          .rank = place.rank,
          .command = read_command(pid),
          .job = place.job};
}

}  // namespace

Identity read_identity(int pid) { return read_identity_at(read_cluster_place(pid), pid); }

Identity read_child_identity(int pid) { return read_identity_at(read_cluster_place(getpid()), pid); }

bool has_memvigil_preloaded(int pid) {
  return contains(read_initial_variable(pid, "LD_PRELOAD").value_or(""), "memvigil");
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

bool is_child_of_watched_process(const Identity& identity) {
  return identity.forked || has_memvigil_preloaded(identity.ppid);
}

double read_process_age(int pid) {
  const auto ticks = static_cast<double>(read_process_stat(pid).value_or(ProcessStat()).start_ticks);
  return static_cast<double>(nanoseconds_on(CLOCK_BOOTTIME)) * 1e-9 -
         ticks / static_cast<double>(sysconf(_SC_CLK_TCK));
}

bool process_exists(int64_t pid) {
  return pid > 0 && pid <= INT_MAX && (kill(static_cast<int>(pid), 0) == 0 || errno != ESRCH);
}

std::string machine_id() {
  return hexadecimal(hash_text(cat(read_file("/proc/sys/kernel/random/boot_id").value_or(""),
                                   read_link("/proc/self/ns/pid"))) >>
                     16);
}

static std::string start_of_file_names(std::string host) {
  std::ranges::replace_if(
      host, [](char letter) { return letter == '/' || letter == ' '; }, '_');
  return host + '-';
}

std::string new_run_file_name(const Identity& identity) {
  return cat(start_of_file_names(identity.host), identity.pid, '-',
             hexadecimal(mix(getpid(), monotonic_nanoseconds()) >> 32), run_tag(identity.run_id));
}

std::optional<int> pid_in_run_file_name(std::string_view name, const std::string& host) {
  const std::string start = start_of_file_names(host);
  if (!name.starts_with(start)) return std::nullopt;
  name.remove_prefix(start.size());
  const auto pid = parse_integer(name.substr(0, name.find('-')));
  return pid > 0 && pid <= INT32_MAX ? std::optional(static_cast<int>(*pid)) : std::nullopt;
}

}  // namespace memvigil
