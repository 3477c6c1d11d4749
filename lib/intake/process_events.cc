#include "intake/process_events.h"

#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <optional>

#include "alert/starter.h"
#include "base/fork_reset.h"
#include "base/own_descriptors.h"
#include "base/text.h"
#include "base/thread_id.h"
#include "intake/block_tracking.h"
#include "intake/child_environment.h"
#include "intake/launch_help.h"
#include "intake/step_clock.h"
#include "intake/watch_request.h"
#include "probe/identity.h"
#include "probe/proc.h"
#include "runtime/process_state.h"
#include "runtime/service_thread.h"
#include "stack/listed_places.h"
#include "stack/loader_gate.h"
#include "stack/modules.h"
#include "stack/ownership.h"
#include "stack/trace.h"
#include "track/sampler.h"

namespace memvigil {
namespace {

struct ForkInProgress {
  bool was_inside;
  bool child_needs_watching;
  bool has_paused_threads;
};

__thread ForkInProgress fork_in_progress __attribute__((tls_model("initial-exec")));
constinit std::atomic<const char*> unreported_hider = nullptr;
constinit bool forks_without_threads = false;
constinit std::atomic<bool> early_exit_handler_set = false;

void warn_if_blind() {
  const char* hider = unreported_hider.exchange(nullptr);
  if (hider == nullptr) return;
  warn_now(cat("cannot see host allocations, since the malloc in ", base_name(hider),
               " comes first. Put libmemvigil.so first in LD_PRELOAD or on the link line"));
}

// Asks the kernel nothing in a process that is not watched.
bool has_own_watcher() { return intake_listener().is_watching() && owns_process_state(); }

void finish_at_exit(int code, void* /*unused*/) {
  const int status = has_own_watcher() ? intake_listener().on_exit(code) : code;
  // glibc goes on with the handlers that are left, and ends with the new status.
  if (status != code) std::exit(status);  // NOLINT(concurrency-mt-unsafe)
}

// As the kernel counts them, with no file opened. 0 if unknown.
int count_threads() {
  struct stat tasks {};
  return stat("/proc/self/task", &tasks) == 0 ? static_cast<int>(tasks.st_nlink) - 2 : 0;
}

// A thread that has been joined is counted until it next gets a processor, and has finished ending.
void wait_until_only_thread() {
  constexpr int kMostWaits = 2000;
  for (int waits = 0; waits < kMostWaits && ServiceThread::running_count() == 0 && count_threads() > 1;
       ++waits)
    usleep(100);
}

// From 3.12 on, Python warns of a fork in a process with threads. Ours should not be the cause.
bool fork_would_warn() {
  const std::string version = python_version();
  const auto numbers = split(version, ".");
  return numbers.size() > 1 && parse_integer(numbers[1]) >= 12 &&
         count_threads() == ServiceThread::running_count() + 1;
}

// No lock is held across a fork, so none can meet another handler's in the wrong order. The child checks
// instead whether a lock was held, and then starts afresh.
void before_fork() {
  fork_in_progress = {inside_memvigil, false, false};
  guarded([] {
    step_clock().prepare_fork();
    fork_in_progress.child_needs_watching =
        step_clock().state().is_training() || (settings().stall_after && intake_listener().is_watching());
    if (ServiceThread::running_count() == 0) return;
    const bool would_warn = fork_would_warn();
    if (!would_warn && !forks_without_threads) return;
    fork_in_progress.has_paused_threads = intake_listener().pause_threads();  // until the next sample or step
    if (would_warn) wait_until_only_thread();
  });
  // Other handlers may allocate in the child before ours has run.
  inside_memvigil = true;
  close_loader_gate();
}

constexpr int kMostResumeTries = 10'000;
constinit std::atomic<uint64_t> forked_at = 0;
constinit std::atomic<int> resume_tries_left = 0;

// Python may run the job's fork handlers before it counts threads. It has done both once os.fork() returns.
int resume_threads_after_fork(void* /*unused*/) {
  const bool has_returned = hash_python_trace(calling_python_thread()) == forked_at;
  if (!has_returned && --resume_tries_left >= 0 && Py_AddPendingCall(resume_threads_after_fork, nullptr) == 0)
    return 0;
  let_allocations_start_threads(true);
  // A trainer may now wait for ever for its child, and allocate no more.
  if (fork_in_progress.child_needs_watching) guarded([] { request_threads(Threads::kOne); });
  return 0;
}

void after_fork_in_parent() {
  open_loader_gate();
  inside_memvigil = fork_in_progress.was_inside;
  if (!fork_in_progress.has_paused_threads) return;
  forked_at = hash_python_trace(calling_python_thread());
  resume_tries_left = kMostResumeTries;
  if (forked_at != 0 && own_tid() == getpid() && Py_AddPendingCall(resume_threads_after_fork, nullptr) == 0)
    let_allocations_start_threads(false);
}

// After pthread_exit() in main(), the process may end on a thread of ours, which needs the job's descriptors.
void prepare_for_end_of_main_thread() {
  static constinit std::optional<pthread_key_t> key;
  const auto at_end = [](void*) {
    note_end_of_main_thread();
    if (ServiceThread::running_count() > 0) guarded([] { request_threads(Threads::kOne); });
  };
  if (pthread_key_t made{}; !key && pthread_key_create(&made, at_end) == 0) key = made;
  if (key) pthread_setspecific(*key, &key);
}

void after_fork_in_child() {
  ForkReset::run_all();
  let_allocations_start_threads(true);
  inside_memvigil = fork_in_progress.was_inside;
  guarded([] {
    make_calling_thread_the_training_thread();
    reset_burst_alarm();
    allow_borrowed_frames(false);
    prepare_for_end_of_main_thread();
    // A worker that deadlocks never allocates again.
    if (fork_in_progress.child_needs_watching) request_threads(Threads::kOne);
  });
}

void prepare_process(std::span<char*> words, int pid, bool is_main_thread) {
  set_owning_pid(pid);
  keep_initial_environment();
  if (settings().cap) fit_sampler_to_limit(*settings().cap);
  set_listed_places(settings());
  learn_python_program(words, pid);
  make_calling_thread_the_training_thread();
  if (is_main_thread) prepare_for_end_of_main_thread();
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
  on_exit(finish_at_exit, nullptr);
}

}  // namespace

void on_library_load(std::span<char*> words, bool sees_malloc, const char* hider) noexcept {
  if (is_marked_as_confined()) return withdraw();
  const OpeningInPlace before_main;
  guarded([&] {
    prepare_process(words, pid_of_main_thread(), true);
    restore_python_hooks();
    take_launchers_limit();
    set_interposed(sees_malloc);
    unreported_hider = hider;
    // A program's own allocator is no mistake, and matters only once the program asks to be watched.
    const char* variable = std::getenv("LD_PRELOAD");  // NOLINT(concurrency-mt-unsafe)
    const std::string_view preload = variable != nullptr ? variable : "";
    if (hider == nullptr || !contains(preload, "memvigil")) return;
    const auto is_hider = [&](std::string_view library) { return base_name(library) == base_name(hider); };
    if (std::ranges::any_of(split(preload, ": "), is_hider) &&
        !parent_shares_setting(cat("LD_PRELOAD=", preload)))
      warn_if_blind();
  });
}

void on_unfit_libc() noexcept { withdraw(); }

void on_sanitizer(bool checks_threads) noexcept {
  // ThreadSanitizer ends a child that starts a thread, if its parent had several. It holds its own locks
  // across the fork, so ours cannot end first. A leak check would look for them in the child.
  if (checks_threads) pthread_atfork(nullptr, nullptr, withdraw);
  forks_without_threads = !checks_threads;
}

void on_late_library_load(std::span<char*> words, const char* path, bool (*rebind)()) noexcept {
  if (is_marked_as_confined()) return withdraw();
  guarded([&] {
    const bool is_attached = take_attach_settings(path);
    prepare_process(words, getpid(), own_tid() == getpid());
    if (settings().rebind && rebind()) {
      set_rebound();
      LockedTracker()->sites.peaks().set_bytes_before(Domain::host(), read_own_memory().resident);
    }
    if (!is_attached) return;
    begin_watching();
    import_python_hooks_soon(path);
  });
}

void on_rebound_reference(void** slot, void* hook) noexcept { set_interposed_while(slot, hook); }

void while_rebinding(void (*work)(void*), void* argument) noexcept {
  const ReentryGuard guard;
  try {
    work(argument);
  } catch (const std::exception& error) {
    go_passive(error.what());
  }
}

void begin_watching() {
  request_threads(Threads::kAll);
  if (early_exit_handler_set.load(std::memory_order_relaxed) || early_exit_handler_set.exchange(true)) return;
  warn_if_blind();
  grant_free_samples();
  // The last callbacks must run before the job's own static objects are destroyed.
  on_exit(finish_at_exit, nullptr);
}

void on_redirect(int descriptor) noexcept {
  if (descriptor == STDERR_FILENO && follows_redirects() && owns_process_state()) note_redirected_stderr();
}

void on_abrupt_exit(int code) noexcept {
  if (has_own_watcher()) intake_listener().on_abrupt_exit(code);
}

int while_unloading(int (*unload)(void*), void* handle) noexcept {
  std::optional<UnloadWatch> watch;
  guarded([&] { watch.emplace(); });
  const int result = unload(handle);
  guarded([&] {
    if (watch) watch->finish();
  });
  return result;
}

bool pause_watching() noexcept {
  // Even a passive watcher has threads.
  if (inside_memvigil || !has_own_watcher()) return false;
  const ReentryGuard guard;
  try {
    return intake_listener().pause_threads();
  } catch (const std::exception& error) {
    go_passive(error.what());
    return false;
  }
}

void resume_watching() noexcept {
  guarded([] { request_threads(Threads::kOne); });
}

}  // namespace memvigil
