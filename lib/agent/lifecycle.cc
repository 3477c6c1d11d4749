#include "agent/lifecycle.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "agent/watcher.h"
#include "alert/log.h"
#include "base/arena.h"
#include "base/text.h"
#include "intake/block_tracking.h"
#include "monitors/leak/object_probe.h"
#include "probe/identity.h"
#include "probe/proc.h"
#include "runtime/process_state.h"
#include "runtime/scoped_signal_block.h"
#include "stack/loader_gate.h"
#include "stack/modules.h"
#include "stack/trace.h"
#include "track/sampler.h"
#include "track/tracker.h"

namespace memvigil {
namespace {

struct ForkInProgress {
  bool was_inside;
  bool child_needs_watching;
};

__thread ForkInProgress fork_in_progress __attribute__((tls_model("initial-exec")));
constinit std::atomic<const char*> unreported_hider = nullptr;
constinit std::atomic<bool> early_exit_handler_set = false;

void warn_if_blind() {
  const char* hider = unreported_hider.exchange(nullptr);
  if (hider == nullptr) return;
  warn_now(cat("cannot see host allocations, since the malloc in ", base_name(hider),
               " comes first. Put libmemvigil.so first in LD_PRELOAD or on the link line"));
}

void finish_at_exit(int code, void* /*unused*/) {
  Watcher* watcher = Watcher::if_made();
  int status = code;
  if (watcher != nullptr && owns_process_state()) guarded([&] { status = watcher->finish(code); });
  // glibc goes on with the handlers that are left, and ends with the new status.
  if (status != code) std::exit(status);  // NOLINT(concurrency-mt-unsafe)
}

// From 3.12 on, Python warns of a fork in a process with threads. Ours should not be the cause.
bool fork_would_warn() {
  const std::string version = python_version();
  const auto numbers = split(version, ".");
  return numbers.size() > 1 && parse_integer(numbers[1]) >= 12 &&
         read_own_memory().threads == ServiceThread::running_count() + 1;
}

// No lock is held across a fork, so none can meet another handler's in the wrong order. The child checks
// instead whether a lock was held, and then starts afresh.
void before_fork() {
  fork_in_progress = {inside_memvigil, false};
  guarded([] {
    step_clock().prepare_fork();
    fork_in_progress.child_needs_watching = step_clock().state().is_training();
    Watcher* watcher = Watcher::if_made();
    if (watcher != nullptr && watcher->is_started() && !fork_in_progress.child_needs_watching &&
        fork_would_warn()) {
      watcher->pause();  // until the next sample or step
    }
  });
  // Other handlers may allocate in the child before ours has run.
  inside_memvigil = true;
  close_loader_gate();
}

void after_fork_in_parent() {
  open_loader_gate(false);
  inside_memvigil = fork_in_progress.was_inside;
}

void after_fork_in_child() {
  arena::reset_after_fork();
  open_loader_gate(true);
  reset_modules_after_fork();
  reset_tracker_after_fork();
  forget_object_probe_after_fork();
  reset_process_state_after_fork();
  ServiceThread::forget_all_after_fork();
  reseed_sampler();
  Watcher::forget_after_fork();
  inside_memvigil = fork_in_progress.was_inside;
  guarded([] {
    make_calling_thread_the_training_thread();
    reset_burst_alarm();
    // A worker that deadlocks never allocates again.
    if (fork_in_progress.child_needs_watching) Watcher::instance().start();
  });
}

}  // namespace

void on_library_load(Interposition interposition, const char* hider) noexcept {
  guarded([&] {
    if (settings().cap) fit_sampler_to_limit(*settings().cap);
    set_interposed(interposition == Interposition::kInterposed);
    make_calling_thread_the_training_thread();
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    on_exit(finish_at_exit, nullptr);
    if (interposition != Interposition::kHiddenByAllocator) return;
    unreported_hider = hider;
    const std::string preload = read_initial_variable(getpid(), "LD_PRELOAD").value_or("");
    if (contains(preload, "memvigil") && !parent_shares_setting(cat("LD_PRELOAD=", preload))) warn_if_blind();
  });
}

void begin_watching() {
  Watcher::instance().start();
  if (early_exit_handler_set.load(std::memory_order_relaxed) || early_exit_handler_set.exchange(true)) return;
  warn_if_blind();
  grant_free_samples();
  // The last callbacks must run before the job's own static objects are destroyed.
  on_exit(finish_at_exit, nullptr);
}

void on_redirect(int descriptor) noexcept {
  if (descriptor == STDERR_FILENO && owns_process_state()) remember_stderr();
}

void on_abrupt_exit(int code) noexcept {
  Watcher* watcher = Watcher::if_made();
  if (watcher == nullptr || !owns_process_state()) return;
  const ScopedSignalBlock signals_blocked;
  if (inside_memvigil || !watcher->finish_on_watch_thread(code))
    watcher->journal().writer().append_exit_code(code);
}

bool pause_watching() noexcept {
  Watcher* watcher = Watcher::if_made();
  return watcher != nullptr && watcher->is_started() && owns_process_state() &&
         guarded([&] { watcher->pause(); });
}

void resume_watching() noexcept {
  guarded([] { Watcher::instance().start(); });
}

}  // namespace memvigil
