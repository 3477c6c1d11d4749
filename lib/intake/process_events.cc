#include "intake/process_events.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <optional>

#include "alert/starter.h"
#include "base/own_descriptors.h"
#include "base/text.h"
#include "base/thread_id.h"
#include "intake/block_tracking.h"
#include "intake/child_environment.h"
#include "intake/fork_events.h"
#include "intake/launch_help.h"
#include "intake/signal_events.h"
#include "intake/watch_request.h"
#include "probe/identity.h"
#include "probe/proc.h"
#include "runtime/process_state.h"
#include "stack/listed_places.h"
#include "stack/modules.h"
#include "stack/ownership.h"
#include "stack/trace.h"
#include "track/sampler.h"

namespace memvigil {
namespace {

constinit std::atomic<const char*> unreported_hider = nullptr;
constinit std::atomic<bool> early_exit_handler_set = false;

void warn_if_blind() {
  const char* hider = unreported_hider.exchange(nullptr);
  if (hider == nullptr) return;
  const std::string gap =
      cat("cannot see host allocations, since the malloc in ", base_name(hider), " comes first");
  const bool can_be_moved = contains(base_name(hider), ".so");  // unlike one within the program
  warn_now(cat(gap, can_be_moved ? ". Put libmemvigil.so first in LD_PRELOAD or on the link line" : ""));
  note_gap(gap);
}

// Asks the kernel nothing in a process that is not watched.
bool has_own_watcher() { return intake_listener().is_watching() && owns_process_state(); }

void finish_at_exit(int code, void* /*unused*/) {
  // A pool's parent may be too small to be watched, and is the only one to know how its workers ended.
  if (has_seen_a_violent_death() && python_interpreter_address() != 0 && owns_process_state())
    guarded(begin_watching);
  const int status = has_own_watcher() ? intake_listener().on_exit(code) : code;
  // glibc goes on with the handlers that are left, and ends with the new status.
  if (status != code) std::exit(status);  // NOLINT(concurrency-mt-unsafe)
}

void prepare_process(std::span<char*> words, int pid, bool is_main_thread) {
  set_owning_pid(pid);
  keep_initial_environment();
  if (settings().cap) fit_sampler_to_limit(*settings().cap);
  set_listed_places(settings());
  learn_python_program(words, pid);
  make_calling_thread_the_training_thread();
  if (is_main_thread) prepare_for_end_of_main_thread();
  follow_forks();
  on_exit(finish_at_exit, nullptr);
}

}  // namespace

void on_library_load(std::span<char*> words, const char* path, bool sees_malloc, const char* hider) noexcept {
  if (is_marked_as_confined()) return withdraw();
  const OpeningInPlace before_main;
  guarded([&] {
    prepare_process(words, pid_of_main_thread(), true);
    add_python_hooks_to_path(path);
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
    // No allocation will start the watch, and no launcher looks on. So it is for whoever preloaded this very
    // program.
    if (!has_launcher() && !has_memvigil_preloaded(getppid())) begin_watching();
  });
}

void on_second_copy() noexcept { withdraw(); }

void on_unfit_libc() noexcept { withdraw(); }

void on_sanitizer(bool checks_threads) noexcept {
  // ThreadSanitizer ends a child that starts a thread, if its parent had several. It holds its own locks
  // across the fork, so ours cannot end first. A leak check would look for them in the child.
  if (checks_threads) pthread_atfork(nullptr, nullptr, withdraw);
  if (!checks_threads) fork_without_threads();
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
  if (descriptor == STDERR_FILENO && !has_launcher() && owns_process_state()) note_redirected_stderr();
}

void on_abrupt_exit(int code) noexcept {
  if (has_own_watcher()) intake_listener().on_abrupt_exit(code);
}

void before_exec() noexcept {
  constexpr double kPatience = 0.5;
  if (has_own_watcher() && step_clock().has_stepped()) guarded([] { intake_listener().on_burst(kPatience); });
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
