#pragma once

#include <atomic>
#include <exception>
#include <string_view>

#include "base/options.h"
#include "base/reentry.h"

// What holds for the whole process, whether or not it is being watched yet.
namespace memvigil {

struct ProcessRecord;

// Reads the settings. It may be needed before memvigil's own constructor has run.
const Settings& settings();
// For a process whose settings are not in its own environment. It must come first.
const Settings& settings_from(const char* const* environment);

double process_age();  // in seconds
bool is_forked_child();
// False in a child of vfork() or a raw clone(), which no fork handler has prepared, and after withdraw().
bool owns_process_state();
void set_owning_pid(int pid);
// The process's id, with no system call. Only for its main thread.
int pid_of_main_thread();

// By pthread_exit(), so that the process now ends with its last thread.
bool main_thread_has_ended();
void note_end_of_main_thread();

// Whether the job's malloc goes through the hooks.
bool is_interposed();
void set_interposed(bool interposed);
// Interposed by rebinding, which sees neither what came before nor a free() that the job had looked up.
bool is_rebound();
void set_rebound();
void set_interposed_while(void** slot, void* hook);

bool is_passive();
// Says so once. From then on the hooks only forward.
void go_passive(std::string_view cause) noexcept;
// The same without a word, where memvigil may no longer make a system call.
void withdraw() noexcept;
bool has_withdrawn();
// Gives other threads a second to leave guarded(), once it is shut.
void wait_for_guarded_work();
// Who says so in its place, since most of memvigil's threads have no stderr. A fork forgets it.
void set_fault_listener(void (*listener)(const std::string& warning));

// Writes a warning from the calling thread, for when there is no watcher to queue it with.
void warn_now(std::string_view text);

// Says what goes unwatched or unrecorded, so that the run is not called clean. What follows a colon may
// quote the job, and is not kept.
void note_gap(std::string_view warning);
const std::string* first_gap();

// The launcher keeps what the outcome rests on, in case the run file is lost. It may wait a moment.
void tell_launcher(const ProcessRecord& news);

class GuardedWork {
 public:
  GuardedWork() { ++under_way; }
  GuardedWork(const GuardedWork&) = delete;
  GuardedWork& operator=(const GuardedWork&) = delete;
  ~GuardedWork() { --under_way; }

  static inline constinit std::atomic<int> under_way = 0;
};

// The door into memvigil from the job: no reentry, no exception and no change of errno gets through.
// Returns whether the work was done. Nobody waits for it to end, so it may make no system call but those of a
// lock and of the arena.
template <typename Work>
bool briefly_guarded(Work work) noexcept {
  if (inside_memvigil || is_passive()) return false;
  const ReentryGuard guard;
  try {
    work();
    return true;
  } catch (const std::exception& error) {
    go_passive(error.what());
    return false;
  }
}

// The same for any work.
template <typename Work>
bool guarded(Work work) noexcept {
  if (inside_memvigil) return false;
  const GuardedWork counted;
  return briefly_guarded(work);
}

}  // namespace memvigil
