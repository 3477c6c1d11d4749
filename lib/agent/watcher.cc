#include "agent/watcher.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "base/fork_reset.h"
#include "base/text.h"
#include "base/units.h"
#include "intake/py310_exit_workaround.h"
#include "intake/signal_events.h"
#include "probe/identity.h"
#include "runtime/process_state.h"
#include "runtime/scoped_signal_block.h"
#include "runtime/spare_stack.h"
#include "stack/python_frames.h"
#include "verdict/outcome.h"

namespace memvigil {
namespace {

constexpr double kTick = 0.1;
constexpr double kSteadyTick = 1;
constexpr double kSteadyTickOfWorker = 2;
constexpr double kQuickTick = 0.02;
constexpr double kExitPatience = 20;

constinit Mutex making_mutex;
constinit std::atomic<Watcher*> process_watcher = nullptr;
constinit const std::string* process_run_id = nullptr;  // forked children keep it

// A child leaves its parent's watcher where it lies, locks and all.
[[gnu::init_priority(ForkReset::kPriority)]] const ForkReset watcher_reset([] {
  making_mutex.reset_after_fork();
  process_watcher = nullptr;
});

Identity own_identity() {
  if (process_run_id == nullptr) {
    process_run_id = new std::string(settings().run_id.empty() ? inherited_run_id() : settings().run_id);
  }
  Identity identity = read_identity(getpid());
  identity.run_id = *process_run_id;
  identity.forked = is_forked_child();
  return identity;
}

void tell_of_fault(const std::string& warning) {
  Outputs& outputs = Watcher::if_made()->outputs();
  // The file comes first, since the job may exit as soon as someone has read the warning.
  outputs.writer.record_fault(warning);
  outputs.writer.queue().flush(0.5);
  outputs.console.warn_first(warning);
  outputs.flush(1);
  note_gap(warning);
}

// By its own alerts, which need no disk, or else by its children's.
bool fails_at_exit(Outputs& outputs) {
  const std::vector<std::string>& kinds = settings().fail_on;
  if (kinds.empty()) return false;
  std::vector<ProcessRecord> job{outputs.writer.record()};
  job.front().ending = {.exit_code = 0};
  if (fails_on(job, kinds)) return true;
  std::ranges::move(outputs.actions.read_children(), std::back_inserter(job));
  return fails_on(std::move(job), kinds);
}

}  // namespace

Watcher::Watcher() : outputs_(settings(), own_identity()) {}

Watcher& Watcher::instance() {
  spare_python_state();  // since a watcher makes the exit take longer
  if (Watcher* watcher = if_made()) return *watcher;
  const std::lock_guard lock(making_mutex);
  if (process_watcher == nullptr) process_watcher = new Watcher;
  set_fault_listener(tell_of_fault);
  return *process_watcher;
}

Watcher* Watcher::if_made() { return process_watcher.load(std::memory_order_acquire); }

void Watcher::record_burst(double seconds) {
  const double deadline = monotonic_seconds() + seconds;
  const int64_t burst = ++bursts_;
  threads_.watch_thread().wake();
  if (seconds == 0 || !threads_.watch_thread().is_running()) return;
  if (burst_recorded_.wait_until([&] { return bursts_recorded_ >= burst; }, seconds))
    outputs_.writer.queue().flush(deadline - monotonic_seconds());
}

void Watcher::read_clock() {
  context_.now = process_age();
  context_.steps = step_clock().state();
  context_.parent_step = step_clock().parent_step();
  outputs_.label = context_.steps.label;
  outputs_.role = context_.steps.role;
  if (context_.steps.rank) outputs_.set_rank(*context_.steps.rank);
}

bool Watcher::run_locked(const std::function<void(Watcher&)>& work, double patience) {
  if (!mutex_.try_lock_for(patience)) return false;
  const ScopedSignalBlock signals_blocked;
  const std::lock_guard lock(mutex_, std::adopt_lock);
  run_on_spare_stack([&] {
    read_clock();
    work(*this);
  });
  return true;
}

bool Watcher::run_caught_up(const std::function<void(Watcher&)>& work, double patience) {
  ServiceThread& thread = threads_.watch_thread();
  const auto catch_up_here = [&](Watcher&) {
    catch_up(false);
    work(*this);
  };
  if (!thread.is_running() || finished_) return run_locked(catch_up_here, patience);
  if (catch_ups_done_ < overdue_catch_up_) return false;
  const double deadline = monotonic_seconds() + patience;
  const int64_t asked = ++catch_ups_asked_;
  thread.wake();
  if (caught_up_.wait_until([&] { return catch_ups_done_ >= asked; }, patience) &&
      run_locked(work, deadline - monotonic_seconds()))
    return true;
  overdue_catch_up_ = ++catch_ups_asked_;
  return false;
}

void Watcher::catch_up(bool by_clock) {
  std::vector<Observation> observations = step_clock().take_observations(by_clock);
  read_clock();
  gauges_.read(context_.now, context_.now - context_.steps.last_step_seconds.value_or(-1) < 0.5);
  for (Observation& observation : observations) {
    gauges_.complete(observation);
    for (Monitor* monitor : monitors_) monitor->observe(observation);
  }
  for (Monitor* monitor : monitors_) monitor->review();
  outputs_.release_due(context_.now);
  if (python_is_finalizing()) outputs_.actions.note_exit();
  outputs_.actions.send_due_signals(context_.now);
  if (outputs_.callbacks.newly_hangs(settings().action_timeout)) {
    outputs_.console.warn(cat("a callback has not returned after ", format_seconds(settings().action_timeout),
                              ", and holds up the other callbacks. The job and the watch go on"));
  }
}

void Watcher::conclude() {
  for (Monitor* monitor : monitors_) monitor->conclude();
}

void Watcher::write_through(double seconds) {
  outputs_.release_due(INFINITY);
  // The alert must not wait for the sites to be named.
  outputs_.console.flush(seconds / 2);
  gauges_.read_budgets();
  recorder_.record(true);
  outputs_.flush(seconds);
  outputs_.actions.wait_until_started(seconds / 2);
  outputs_.actions.send_due_signals(seconds > 0 ? INFINITY : context_.now);
}

// After main() calls pthread_exit(), a process ends with its last thread, and ours must not keep it alive.
void Watcher::exit_after_last_thread() {
  const int alone = ServiceThread::running_count() + 1;
  if (!is_passive() && gauges_.memory().threads > alone) return;
  const auto main_thread = read_process_stat(getpid());
  if (!main_thread || main_thread->state != 'Z' || read_own_memory().threads != alone) return;
  next_thread_count_ = INFINITY;
  const auto leave = [] {
    const OutsideMemvigil outside;
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  };
  // That queue shares the job's descriptors, which its exit handlers need.
  if (!outputs_.console.queue().has_thread()) leave();
  outputs_.console.queue().post_first(leave);
}

bool Watcher::finish_on_watch_thread(int exit_code) {
  if (!threads_.watch_thread().is_running() || is_passive() || threads_.is_held_up() ||
      (!step_clock().has_stepped() && outputs_.findings.revision() == 0))
    return false;
  abrupt_exit_code_ = exit_code & 0xff;
  threads_.watch_thread().wake();
  return abrupt_exit_done_.wait_until([&] { return abrupt_exit_code_ < 0; }, 2);
}

void Watcher::finish_abruptly(int exit_code) {
  if (inside_memvigil || !finish_on_watch_thread(exit_code)) outputs_.record_exit_code(exit_code);
  if (inside_memvigil || outputs_.console.queue().has_thread()) return;
  const ReentryGuard guard;
  outputs_.console.flush(1);
}

double Watcher::run_round() {
  if (abrupt_exit_code_ >= 0) {
    finish(abrupt_exit_code_, false);
    abrupt_exit_code_ = -1;
    abrupt_exit_done_.notify();
  }
  double sleep = kQuickTick;
  if (std::unique_lock lock(mutex_, std::try_to_lock); lock) {
    const int64_t asked = catch_ups_asked_;
    const bool is_asked = asked != catch_ups_done_;
    sleep = run_locked_round(is_asked);
    catch_ups_done_ = asked;
    lock.unlock();
    if (is_asked) caught_up_.notify();
  }
  const bool had_disk_work = !outputs_.writer.queue().is_idle();
  threads_.serve_queues_without_threads();
  const bool has_asked_peers = had_disk_work && outputs_.writer.queue().is_idle();
  if (const double now = process_age(); now >= next_thread_count_) {
    next_thread_count_ = now + 0.5;
    exit_after_last_thread();
  }
  // What a resting worker has just read may be a question.
  return has_asked_peers && sleep > kTick && !outputs_.writer.queue().has_thread() ? 0 : sleep;
}

bool Watcher::is_resting(double now) {
  const bool is_quiet_worker =
      is_forked_child() && !outputs_.writer.queue().has_thread() && !step_clock().has_stepped();
  return is_quiet_worker && idle_meter_.job_is_idle(now) && !stalls_.is_busy() && !recorder_.awaits_names() &&
         !outputs_.actions.has_signals_due();
}

double Watcher::choose_tick(double now) {
  steadiness_.add(now, gauges_.budgets(), gauges_.tree().others_bytes() + gauges_.copied_bytes(),
                  is_worker(context_.steps.role));
  if (gauges_.is_looking_closely() || std::ranges::any_of(outputs_.findings.all(), &Finding::active))
    steadiness_.unsettle(now);
  const bool is_steady = steadiness_.is_steady(now);
  gauges_.set_steady(is_steady);
  step_clock().set_steady(is_steady);
  if (!is_steady) return kTick;
  return std::clamp(stalls_.longest_pause(), kTick,
                    is_worker(context_.steps.role) ? kSteadyTickOfWorker : kSteadyTick);
}

double Watcher::run_locked_round(bool is_asked) {
  if (finished_ || is_passive()) return 0.5;
  if (const int64_t bursts = bursts_; bursts != bursts_recorded_) {
    read_clock();
    gauges_.read_budgets();
    recorder_.record(true);
    steadiness_.unsettle(context_.now);
    bursts_recorded_ = bursts;
    burst_recorded_.notify();
    if (!is_asked) return 0;
  }
  const double now = process_age();
  // A forked child that is about to call exec is not worth a look.
  if (!is_asked && next_tick_ == 0 && is_forked_child() && now < kTick) return kTick - now;
  if (!is_asked && is_resting(now)) {
    read_clock();
    stalls_.review();
    outputs_.release_due(context_.now);
    next_thread_count_ = now + 1;
    return stalls_.is_busy() ? kTick : stalls_.poll_interval();
  }
  const bool is_tick = now >= next_tick_;
  catch_up(is_tick);
  const double tick = choose_tick(now);
  stalls_.plan_pause(tick - kTick);
  next_tick_ = is_tick || tick > kTick ? now + tick : std::min(next_tick_, now + tick);
  const bool is_urgent = gauges_.is_looking_closely() || outputs_.actions.has_signals_due();
  return std::clamp(next_tick_ - process_age(), 1e-3, is_urgent ? kQuickTick : tick);
}

int Watcher::finish(int exit_code, bool is_orderly) {
  const auto write_last_record = [&](Watcher&) {
    if (finished_.exchange(true)) return;
    outputs_.actions.note_exit();
    context_.exit_code = exit_code;
    catch_up(false);
    conclude();
    stalls_.end_with_the_job(exit_code);
    RunWriter& writer = outputs_.writer;
    // A worker's status is for its parent's eyes, which would take it for a crash.
    if (is_orderly && exit_code == 0 && !is_worker(writer.record()) && fails_at_exit(outputs_)) {
      exit_code = kExitFinding;
      outputs_.release_due(INFINITY);
      outputs_.console.warn(cat("exiting with status ", kExitFinding, ", as MEMVIGIL_FAIL_ON asks"));
    }
    const bool left_a_trace = writer.has_written() || !writer.queue().is_idle() ||
                              !outputs_.findings.all().empty() || has_seen_a_violent_death();
    if (!left_a_trace) return;
    writer.encoder().set_ending({.exit_code = exit_code & 0xff});
    outputs_.release_due(INFINITY);
    recorder_.record_end();
    outputs_.flush(4);
    if (!outputs_.actions.queue().is_idle()) outputs_.actions.queue().start();
    outputs_.actions.wait_until_started(0.5);
    outputs_.actions.send_due_signals(INFINITY);
  };
  if (!run_locked(write_last_record, kExitPatience)) {
    outputs_.record_exit_code(exit_code);
    warn_now(cat("pid ", getpid(), " exits while memvigil is busy, so its last steps are not judged"));
  }
  if (!is_orderly) return exit_code;
  outputs_.callbacks.flush(2);
  outputs_.actions.finish(2);
  return exit_code;
}

}  // namespace memvigil
