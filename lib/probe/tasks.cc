#include "probe/tasks.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <bit>

#include "base/clock.h"
#include "base/files.h"
#include "base/masking.h"
#include "base/text.h"
#include "base/thread_id.h"
#include "probe/proc.h"

namespace memvigil {
namespace {

// The kernel's ids for CPU clocks. Unlike /proc, these count in nanoseconds.
double cpu_seconds_of(int id, bool is_thread) {
  const auto clock = static_cast<clockid_t>(~static_cast<unsigned>(id) << 3 | (is_thread ? 6U : 2U));
  return static_cast<double>(nanoseconds_on(clock)) * 1e-9;
}

enum class Schedule : uint8_t { kRunning, kQueued };

double scheduled_seconds(const std::string& directory, Schedule which) {
  const std::string text = read_file(cat(directory, "/schedstat")).value_or("");
  const auto figures = split(text, " ");
  if (figures.size() < 2) return 0;
  return static_cast<double>(parse_integer(figures[static_cast<size_t>(which)]).value_or(0)) * 1e-9;
}

TaskEffort read_effort_in(const std::string& directory) {
  const std::string status = read_file(cat(directory, "/status")).value_or("");
  const std::string io = read_file(cat(directory, "/io")).value_or("");
  return {.runnable = contains(status, "\nState:\tR"),
          .queued_seconds = scheduled_seconds(directory, Schedule::kQueued),
          .io_bytes = keyed_number(io, "rchar").value_or(0) + keyed_number(io, "wchar").value_or(0),
          .wakes = keyed_number(status, "voluntary_ctxt_switches").value_or(0)};
}

// A child's watch thread names its first sites just when its parent begins to wait.
double watch_thread_cpu_seconds(int pid) {
  const std::string tasks = cat("/proc/", pid, "/task/");
  for (const std::string& tid : list_directory(tasks)) {
    if (tid != std::to_string(pid) && read_file(cat(tasks, tid, "/comm")) == "memvigil\n")
      return scheduled_seconds(tasks + tid, Schedule::kRunning);
  }
  return 0;
}

int int_at(uintptr_t address) {
  int value = 0;
  return copy_safely(&value, std::bit_cast<const void*>(address), sizeof value) ? value : 0;
}

// glibc keeps a thread's id in its descriptor, at an offset that it does not publish.
size_t find_tid_offset() {
  constexpr size_t kLargestDescriptor = 2048;
  for (size_t offset = 8; offset < kLargestDescriptor; offset += 8) {
    if (int_at(pthread_self() + offset) == own_tid()) return offset;
  }
  return 0;
}

}  // namespace

std::string own_thread_directory(int tid) { return cat("/proc/self/task/", tid); }

std::optional<OwnThread> read_own_thread(int tid) {
  const auto stat = read_stat_in(own_thread_directory(tid));
  if (!stat || stat->state == 'Z') return std::nullopt;
  return OwnThread{tid,
                   stat->name.starts_with("memvigil") ? stat->name : masked_process_name(tid, stat->name),
                   stat->state};
}

std::vector<OwnThread> list_job_threads() {
  std::vector<OwnThread> threads;
  for (const std::string& name : list_directory("/proc/self/task")) {
    const auto thread = read_own_thread(static_cast<int>(parse_integer(name).value_or(0)));
    if (thread && thread->name != "memvigil" && !thread->name.starts_with("memvigil-"))
      threads.push_back(*thread);
  }
  return threads;
}

bool has_watched_ancestor() {
  for (int pid = getppid(); pid > 0; pid = read_process_stat(pid).value_or(ProcessStat()).ppid) {
    const std::string tasks = cat("/proc/", pid, "/task/");
    for (const std::string& tid : list_directory(tasks)) {
      // The launcher's main thread has that name too.
      if (parse_integer(tid) != pid && read_file(cat(tasks, tid, "/comm")) == "memvigil\n") return true;
    }
  }
  return false;
}

int tid_of_pthread(uintptr_t pthread) {
  constinit static std::atomic<size_t> offset = 0;
  if (offset == 0) offset = find_tid_offset();
  return offset == 0 ? 0 : int_at(pthread + offset);
}

double read_thread_cpu_seconds(int tid) { return cpu_seconds_of(tid, true); }

TaskEffort read_thread_effort(int tid) {
  TaskEffort effort = read_effort_in(own_thread_directory(tid));
  effort.cpu_seconds = read_thread_cpu_seconds(tid);
  return effort;
}

TaskEffort read_process_effort(int pid) {
  // The main thread's reads alone, since memvigil's threads there read /proc all the time.
  TaskEffort effort = read_effort_in(cat("/proc/", pid, "/task/", pid));
  effort.io_bytes += keyed_number(read_file(cat("/proc/", pid, "/io")).value_or(""), "wchar").value_or(0);
  const ProcessStat stat = read_process_stat(pid).value_or(ProcessStat());
  effort.cpu_seconds = cpu_seconds_of(pid, false) - watch_thread_cpu_seconds(pid) +
                       static_cast<double>(stat.reaped_cpu_ticks) / static_cast<double>(sysconf(_SC_CLK_TCK));
  effort.major_faults = stat.major_faults;
  return effort;
}

}  // namespace memvigil
