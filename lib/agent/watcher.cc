#include "agent/watcher.h"

#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "intake/py310_exit_workaround.h"
#include "probe/identity.h"
#include "record/fold.h"
#include "runtime/process_state.h"
#include "runtime/scoped_signal_block.h"

namespace memvigil {
namespace {

constexpr double kTick = 0.1;
constexpr double kQuickTick = 0.02;
constexpr double kLockPatience = 20;  // naming a frame in a huge binary can take seconds

constinit Mutex making_mutex;
constinit std::atomic<Watcher*> process_watcher = nullptr;
constinit std::atomic<StepClock*> process_clock = nullptr;
constinit const StepClock* parent_clock = nullptr;
constinit const std::string* process_run_id = nullptr;  // forked children keep it

Identity own_identity() {
  if (process_run_id == nullptr) {
    process_run_id = new std::string(settings().run_id.empty() ? inherited_run_id() : settings().run_id);
  }
  Identity identity = read_identity(getpid());
  identity.run_id = *process_run_id;
  identity.forked = is_forked_child();
  return identity;
}

}  // namespace

StepClock& step_clock() {
  if (StepClock* clock = process_clock.load(std::memory_order_acquire)) return *clock;
  StepClock* none = nullptr;
  process_clock.compare_exchange_strong(none, new StepClock(parent_clock));
  return *process_clock;
}

Watcher::Watcher()
    : context_{step_clock(), Journal(own_identity())},
      thread_("memvigil", Descriptors::kOwn, [this] { return run_round(); }) {}

Watcher& Watcher::instance() {
  spare_python_state();  // since a watcher makes the exit take longer
  if (Watcher* watcher = if_made()) return *watcher;
  const std::lock_guard lock(making_mutex);
  if (process_watcher == nullptr) process_watcher = new Watcher;
  return *process_watcher;
}

Watcher* Watcher::if_made() { return process_watcher.load(std::memory_order_acquire); }

void Watcher::forget_after_fork() {
  making_mutex.reset_after_fork();
  process_watcher = nullptr;
  if (process_clock != nullptr) parent_clock = process_clock.exchange(nullptr);
}

void Watcher::start() {
  if (started_.load(std::memory_order_relaxed) || !owns_process_state() || started_.exchange(true)) return;
  ServiceThread::resume_all();
  journal().actions().start();
  // Where no thread can be made, leaks are still judged when the job asks or exits.
  if (journal().log_queue().start() && journal().writer().queue().start()) thread_.start();
}

void Watcher::pause() {
  ServiceThread::pause_all();
  started_ = false;
}

void Watcher::note_burst() {
  burst_ = true;
  wake();
}

void Watcher::read_clock() {
  context_.now = process_age();
  context_.steps = context_.clock.state();
  context_.journal.set_label(context_.steps.label);
  if (context_.steps.rank) context_.journal.writer().encoder().set_rank(*context_.steps.rank);
}

bool Watcher::run_locked(const std::function<void(Watcher&)>& work) {
  if (!mutex_.try_lock_for(kLockPatience)) return false;
  const ScopedSignalBlock signals_blocked;
  const std::lock_guard lock(mutex_, std::adopt_lock);
  run_on_spare_stack([&] {
    read_clock();
    work(*this);
  });
  return true;
}

void Watcher::catch_up(bool by_clock) {
  std::vector<Observation> observations = context_.clock.take_observations(by_clock);
  read_clock();
  context_.gauges.read(context_.now, context_.now - context_.steps.last_step_seconds.value_or(-1) < 0.5);
  for (Observation& observation : observations) {
    context_.gauges.complete(observation);
    for (Monitor* monitor : monitors_) monitor->observe(observation);
  }
  for (Monitor* monitor : monitors_) monitor->review();
  context_.journal.release_due(context_.now);
  if (journal().callbacks().newly_hangs(settings().action_timeout)) {
    journal().warn(cat("a callback has not returned after ", format_seconds(settings().action_timeout),
                       ", and holds up the other callbacks. The job and the watch go on"));
  }
}

void Watcher::conclude() {
  for (Monitor* monitor : monitors_) monitor->conclude();
}

void Watcher::write_through(double seconds) {
  context_.journal.release_due(INFINITY);
  // The alert must not wait for the sites to be named.
  context_.journal.log_queue().flush(seconds / 2);
  context_.gauges.read_budgets();
  recorder_.record(true);
  context_.journal.flush(seconds);
  context_.journal.actions().wait_until_started(seconds / 2);
}

// After main() calls pthread_exit(), a process ends with its last thread, and ours must not keep it alive.
bool Watcher::job_has_no_threads() const {
  if (context_.gauges.memory().threads > ServiceThread::running_count() + 1) return false;
  const auto main_thread = read_process_stat(getpid());
  return main_thread && main_thread->state == 'Z' &&
         read_own_memory().threads == ServiceThread::running_count() + 1;
}

bool Watcher::finish_on_watch_thread(int exit_code) {
  if (!thread_.is_running() || is_passive() || (!context_.clock.has_stepped() && journal().revision() == 0))
    return false;
  abrupt_exit_code_ = exit_code & 0xff;
  wake();
  return abrupt_exit_done_.wait_until([&] { return abrupt_exit_code_ < 0; }, 2);
}

double Watcher::run_round() {
  if (abrupt_exit_code_ >= 0) {
    finish(abrupt_exit_code_, false);
    abrupt_exit_code_ = -1;
    abrupt_exit_done_.notify();
  }
  if (!mutex_.try_lock_for(kTick)) return kTick;
  const std::lock_guard lock(mutex_, std::adopt_lock);
  const double now = process_age();
  if (now >= next_thread_count_) {
    next_thread_count_ = now + 0.5;
    if (job_has_no_threads()) {
      next_thread_count_ = INFINITY;
      // That queue shares the job's descriptors, which its exit handlers need.
      journal().log_queue().post([] {
        const OutsideMemvigil outside;
        std::exit(0);  // NOLINT(concurrency-mt-unsafe)
      });
    }
  }
  if (finished_ || is_passive()) return 0.5;
  // A forked child that is about to call exec is not worth a look.
  if (next_tick_ == 0 && is_forked_child() && now < kTick) return kTick - now;
  const bool is_tick = now >= next_tick_;
  if (is_tick) next_tick_ = now + kTick;
  catch_up(is_tick);
  if (burst_.exchange(false)) {
    context_.gauges.read_budgets();
    recorder_.record(true);
  }
  return std::clamp(next_tick_ - process_age(), 1e-3,
                    context_.gauges.is_looking_closely() ? kQuickTick : kTick);
}

int Watcher::finish(int exit_code, bool is_orderly) {
  run_locked([&](Watcher&) {
    if (std::exchange(finished_, true)) return;
    catch_up(false);
    conclude();
    if (exit_code == 0) stalls_.end_with_the_job();
    // A worker's status is for its parent's eyes, which would take it for a crash.
    if (is_orderly && exit_code == 0 && !is_worker(journal().record()) && has_failed(journal())) {
      exit_code = kExitFinding;
      journal().release_due(INFINITY);
      journal().warn(cat("exiting with status ", kExitFinding, ", as MEMVIGIL_FAIL_ON asks"));
    }
    RunWriter& writer = journal().writer();
    const bool left_a_trace =
        writer.has_written() || !writer.queue().is_idle() || !journal().record().findings.empty();
    if (!left_a_trace) return;
    writer.encoder().set_ending({.exit_code = exit_code & 0xff});
    context_.journal.release_due(INFINITY);
    recorder_.record_end();
    context_.journal.flush(4);
  });
  if (!is_orderly) return exit_code;
  journal().callbacks().flush(2);
  journal().actions().finish(2);
  return exit_code;
}

}  // namespace memvigil
