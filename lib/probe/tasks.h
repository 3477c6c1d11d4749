#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// Threads and child processes, and how hard they work. A file that cannot be read costs its figures alone.
namespace memvigil {

// Running totals.
struct TaskEffort {
  bool runnable = false;
  double cpu_seconds = 0;
  double queued_seconds = 0;  // for which it wanted a CPU and had none
  int64_t io_bytes = 0;
  int64_t wakes = 0;  // the times that it has blocked
  int64_t major_faults = 0;
};

struct OwnThread {
  int tid = 0;
  std::string name;
  char state = '?';
};

std::string own_thread_directory(int tid);
std::optional<OwnThread> read_own_thread(int tid);
// Without memvigil's.
std::vector<OwnThread> list_job_threads();
// Whether memvigil has a thread in any process above this one.
bool has_watched_ancestor();
// 0 if that thread is gone.
int tid_of_pthread(uintptr_t pthread);

double read_thread_cpu_seconds(int tid);
TaskEffort read_thread_effort(int tid);
// With the CPU time of the children that it has reaped, as `make` does its compilers.
TaskEffort read_process_effort(int pid);

}  // namespace memvigil
