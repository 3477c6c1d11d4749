#include "monitors/stall/stall_monitor.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/hash.h"
#include "probe/tasks.h"
#include "runtime/process_state.h"

namespace memvigil {
namespace {

// When a round comes so much later than planned, the whole process has stood still.
constexpr double kSuspensionGap = 1;
constexpr double kSuspendedCpuShare = 0.05;
constexpr double kHalfRound = 0.05;
// Peers are polled, and sampling begins, after this share of the patience.
constexpr double kPatienceShare = 0.1;
constexpr double kShortestPollInterval = 0.1;
constexpr double kEarliestSample = 0.2;
constexpr double kLatestFirstSample = 10;
constexpr double kAttentivePolls = 4;  // for so long after a peer has asked, this process is sampled
constexpr double kStandstillInterval = 2;
constexpr double kLongestExit = 10;

uint64_t hash_stack(const Stack& stack) {
  uint64_t hash = 0;
  for (const Frame& frame : stack)
    hash = mix(mix(hash, hash_text(frame.function)), frame.line + frame.offset);
  return hash;
}

bool has_user_frame(const Stack& stack) { return std::ranges::any_of(job_frames(stack), &Frame::user); }

// A launcher's only frame outside its package is the stub that starts it, which is no .py file.
bool is_in_own_code(const Stack& stack) {
  return std::ranges::any_of(stack,
                             [](const Frame& frame) { return frame.user && frame.file.ends_with(".py"); });
}

}  // namespace

StallMonitor::StallMonitor(MonitorContext& context, WorkQueue& starter)
    : context_(context), detector_(context_.settings.stall_after), collectives_(context, viewer_, starter) {}

double StallMonitor::poll_interval() const {
  return std::clamp(detector_.patience() * kPatienceShare, kShortestPollInterval,
                    PeerChannel::kLongestPollInterval);
}

// An explicit patience holds for the job as a whole. Its workers and helpers may rightly idle for ever.
bool StallMonitor::is_watched_without_steps() const {
  const StepState& steps = context_.steps;
  return is_topmost_.value_or(false) && steps.taken == 0 && !steps.armed_seconds && !steps.has_disarmed;
}

std::shared_ptr<const StepLocation> StallMonitor::find_training_thread() const {
  for (const auto& location : {context_.steps.stepped_at, context_.steps.armed_at}) {
    if (location && tid_of_pthread(location->pthread) == location->tid) return location;
  }
  return std::make_shared<const StepLocation>(ThreadViewer::main_thread());
}

// A round that was long for its own work, on a loaded machine, has used the CPU meanwhile.
bool StallMonitor::was_suspended() {
  const double now = context_.now - context_.code.waited_seconds();
  const double gap = now - std::exchange(reviewed_at_, now);
  const double cpu = static_cast<double>(thread_cpu_nanoseconds()) * 1e-9;
  const double used = cpu - std::exchange(cpu_at_review_, cpu);
  return gap > kSuspensionGap + planned_pause_ && (used < gap * kSuspendedCpuShare || used > gap);
}

void StallMonitor::follow_steps() {
  const StepState& steps = context_.steps;
  const bool stepped = std::exchange(taken_, steps.taken) != steps.taken;
  const bool passed_a_milestone = std::exchange(milestones_, steps.milestones) != steps.milestones;
  if (was_suspended()) detector_.note_suspension(context_.now);
  if (stepped) detector_.note_steps(steps.taken, steps.last_step_seconds.value_or(context_.now));
  if (passed_a_milestone) detector_.note_milestone(context_.now);
  if (!stepped && !passed_a_milestone) return;
  progressed_at_ = context_.now;
  ranks_working_ = waits_for_ranks_ = is_between_tasks_ = false;
  viewer_.extras.in_training_loop.reset();
  repetition_.clear();
  leave_standstill();
  forget_standstill(stepped);
  meter_.reset();
  reporter_.end();
}

void StallMonitor::talk_to_peers() {
  const double interval = poll_interval();
  const double recently = context_.now - interval - detector_.sample_interval();
  // A launcher or a rank's helper polls for ever, and no rank waits for that.
  const StepState& steps = context_.steps;
  const bool may_hold_up_ranks =
      steps.taken > 0 || steps.armed_seconds || steps.world_size > 0 || may_be_starting_rank_;
  const bool is_working = detector_.worked_at() >= recently && may_hold_up_ranks;
  const PeerChannel::PeerUpdate update =
      peers_.exchange(context_.now, {interval, is_working, waits_for_ranks_});
  ranks_working_ |= update.ranks_working;
  if (update.wants_attention) asked_until_ = context_.now + kAttentivePolls * interval;
  owes_answer_ |= update.request != 0;
  if (!owes_answer_ && !update.blamed_by) return;
  const ProcessView own = viewer_.view_all(*find_training_thread());
  if (update.blamed_by) reporter_.accept_blame(*update.blamed_by, own);
  viewer_.want_sources(own.threads.front().stack);
  if (viewer_.awaits_sources()) return;
  if (!std::exchange(owes_answer_, false)) return;
  ProcessView answer = viewer_.view_all(*find_training_thread());
  if (answer.rank && may_await_a_child(answer.threads.front().wait))
    answer.dead_children = dead_among(meter_.find_descendants());
  peers_.answer(answer);
}

// Before the first step, a job may be anywhere between arming and its loop.
void StallMonitor::locate(const StepLocation& training_thread, const ThreadView& thread,
                          ActivitySample& sample) {
  const StepState& steps = context_.steps;
  const auto position_from = [&](const std::shared_ptr<const StepLocation>& location) {
    const bool applies = location && location->tid == training_thread.tid;
    return applies ? find_position(viewer_.stack_of(*location), thread.stack, viewer_.loop_indexes())
                   : LoopPosition::kOutside;
  };
  const bool is_native = training_thread.python.state == nullptr;
  const bool is_promised =
      steps.armed_at && steps.arming == Arming::kPromised && (is_native || has_user_frame(thread.stack));
  if (is_watched_without_steps()) {
    sample.position = has_user_frame(thread.stack) ? LoopPosition::kOuterLoop : LoopPosition::kUncertain;
  } else if (is_promised || (!steps.stepped_at && is_handling_a_batch(thread.stack))) {
    sample.position = LoopPosition::kTrainingLoop;
  } else if (is_native && !has_user_frame(thread.stack)) {
    sample.position = thread.stack.empty() && sample.wait == Wait::kRunning ? LoopPosition::kOuterLoop
                                                                            : LoopPosition::kUncertain;
  } else if (steps.stepped_at) {
    sample.position = position_from(steps.stepped_at);
    // The source would tell, and the disk that withholds it may be what the job waits for.
    if (sample.position == LoopPosition::kUncertain && context_.code.queue().hangs())
      sample.position = LoopPosition::kOuterLoop;
    // A loader that the job takes up between steps, or after them, is most likely for evaluation.
    if (sample.position != LoopPosition::kTrainingLoop &&
        (position_from(steps.armed_at) == LoopPosition::kTrainingLoop || is_handling_a_batch(thread.stack))) {
      sample.position = LoopPosition::kTrainingLoop;
      sample.side_work = true;
    }
  } else {
    const bool iterates =
        sample.wait != Wait::kJoin && is_in_counted_loop(thread.stack, viewer_.loop_indexes());
    sample.position = std::max(position_from(steps.armed_at),
                               iterates ? LoopPosition::kOuterLoop : LoopPosition::kUncertain);
  }
  const bool may_take_tasks = !is_native && steps.taken > 0 && !is_in_script(thread) &&
                              (context_.gauges.tree().size() > 1 || context_.identity.forked) &&
                              task_of(thread, viewer_.loop_indexes()) == Task::kNone;
  if (may_take_tasks && sample.position <= LoopPosition::kUncertain &&
      (may_await_a_task(sample.wait) || (sample.wait == Wait::kLock && !has_user_frame(thread.stack))))
    sample.position = LoopPosition::kBetweenTasks;
}

void StallMonitor::take_sample() {
  const std::shared_ptr<const StepLocation> training_thread = find_training_thread();
  const bool trains = training_thread->key != 0 || is_watched_without_steps();
  viewer_.awaits_sources();
  const bool device_call_returned = viewer_.follow_device_calls(training_thread->tid);
  const auto thread = viewer_.view(*training_thread);
  if (!thread) return detector_.observe({.seconds = context_.now, .is_armed = false});
  if (training_thread->python.state != nullptr) {
    viewer_.want_sources(thread->stack);
    for (const auto& location : {context_.steps.stepped_at, context_.steps.armed_at}) {
      if (location && location->tid == training_thread->tid)
        viewer_.want_sources(viewer_.stack_of(*location));
    }
    if (viewer_.awaits_sources()) return;
  }
  const auto names_it = [](const Frame& frame) { return frame.user && names_side_work(frame.function); };
  const WaitSetting setting = viewer_.setting();
  ActivitySample sample{
      .seconds = context_.now,
      .wait = thread->wait,
      .stack_hash = hash_stack(thread->stack),
      .side_work = names_side_work(context_.steps.phase) || std::ranges::any_of(thread->stack, names_it),
      .on_gpu = setting.on_gpu && (!thread->stack.empty() || viewer_.accelerators().nccl),
      .is_rank = setting.is_rank,
      .runs_ahead = context_.steps.source == "jax" && (setting.on_gpu || viewer_.accelerators().has_tpu),
      .is_armed = trains,
      .ranks_working = std::exchange(ranks_working_, false)};
  if (trains) locate(*training_thread, *thread, sample);
  if (could_stall(sample) || context_.now < asked_until_ || sample.wait == Wait::kRunning) {
    meter_.measure(*training_thread, context_.gauges, viewer_.threads_held_by_device(), sample);
  } else {
    meter_.reset();
  }
  sample.producing |= device_call_returned;
  // The parent of ranks would take their spinning for work.
  if (!trains && !setting.is_rank) sample.helpers_computing = sample.helpers_transferring = false;
  const bool works_itself = sample.computing || sample.producing;
  may_be_starting_rank_ = setting.is_rank ? sample.computing || has_user_frame(thread->stack)
                                          : works_itself && is_in_own_code(thread->stack);
  if (could_stall(sample) && training_thread->key != 0) {
    repetition_.add(thread->stack);
    const auto& stepped_at = context_.steps.stepped_at;
    loop_ =
        repetition_.find_loop(stepped_at ? viewer_.stack_of(*stepped_at) : Stack(), viewer_.loop_indexes());
    sample.goes_round = loop_.has_value();
  }
  detector_.observe(sample);
  reporter_.note_position(*thread);
  if (sample.wait != Wait::kRunning || sample.computing)
    is_between_tasks_ = sample.position == LoopPosition::kBetweenTasks;
  if (context_.steps.stepped_at && sample.position != LoopPosition::kUncertain)
    viewer_.extras.in_training_loop = sample.position == LoopPosition::kTrainingLoop && !sample.side_work;
  follow_standstill(sample, *thread);
  waits_for_ranks_ = (setting.is_rank || is_for_ranks(sample.wait)) && could_stall(sample) &&
                     !is_between_tasks_ && detector_.worked_at() < context_.now && !detector_.stall();
  sample_due_ = context_.now + detector_.seconds_to_next_sample() - kHalfRound;
}

// A job may be ended before the patience runs out, so the run file is told early where it stands.
void StallMonitor::follow_standstill(const ActivitySample& sample, const ThreadView& thread) {
  if (!detector_.stands_still() && detector_.worked_at() >= context_.now) return leave_standstill();
  const bool is_overdue = could_stall(sample) && !is_between_tasks_ && !is_watched_without_steps();
  const bool is_of_interest =
      is_overdue || (sample.is_rank && context_.steps.is_training() && !is_between_tasks_);
  if (!detector_.stands_still() || !is_of_interest || standstill_stack_ == sample.stack_hash ||
      context_.now < standstill_due_ || (sample.wait == Wait::kRunning && !sample.computing))
    return;
  standstill_stack_ = sample.stack_hash;
  // A loop that polls is caught in several places.
  standstill_due_ = context_.now + std::max(kStandstillInterval, (context_.now - progressed_at_) / 2);
  record_standstill(thread, is_overdue);
  collectives_.ask();
  // Its last answer may be from when it was still on the move.
  owes_answer_ |= peers_.has_fresh_request(context_.now);
}

void StallMonitor::record_standstill(const ThreadView& thread, bool is_overdue) {
  context_.standstill = {viewer_.view_process({thread}),
                         context_.steps.last_step_seconds.value_or(progressed_at_), is_overdue,
                         context_.steps.world_size};
  context_.standstill_has_changed = context_.wants_record = true;
}

void StallMonitor::leave_standstill() {
  if (!std::exchange(standstill_stack_, std::nullopt)) return;
  standstill_due_ = 0;
  collectives_.discard();
  viewer_.extras.collectives.clear();
  left_standstill_at_ = context_.now;
}

// The record outlasts a moment's work, which may be only the job's way out.
void StallMonitor::forget_standstill(bool has_stepped) {
  if (!context_.standstill || standstill_stack_ ||
      (!has_stepped && context_.now - left_standstill_at_ < kLongestExit))
    return;
  context_.standstill.reset();
  context_.standstill_has_changed = true;
}

void StallMonitor::collect_collectives() {
  auto logs = collectives_.collect(true);
  if (!logs || !context_.standstill) return;
  context_.standstill->view.collectives = viewer_.extras.collectives = std::move(*logs);
  context_.standstill_has_changed = context_.wants_record = true;
  owes_answer_ |= peers_.has_fresh_request(context_.now);
}

void StallMonitor::end_with_the_job(int exit_code) {
  if (exit_code == 0) return reporter_.end();
  // The hooks have left these on the way out, since a collective had not ended.
  auto logs = collectives_.collect(false);
  if (!logs) return;
  viewer_.extras.collectives = std::move(*logs);
  ThreadView thread;
  for (const CollectiveLog& log : viewer_.extras.collectives) {
    const CollectiveCall* call = log.call(log.unfinished);
    if (call != nullptr && thread.stack.empty()) thread = {.wait = Wait::kCollective, .stack = call->stack};
  }
  if (thread.wait != Wait::kCollective) return;
  context_.code.annotate(thread.stack);
  record_standstill(thread, context_.standstill && context_.standstill->is_overdue);
}

bool StallMonitor::sample_is_due() const {
  const StepState& steps = context_.steps;
  const bool may_be_awaited =
      steps.role != ProcessRole::kLoaderWorker && (steps.is_training() || context_.identity.rank);
  const bool has_cause =
      is_armed() || reporter_.is_blamed() || (may_be_awaited && context_.now < asked_until_);
  return has_cause && context_.now >= next_sample_at();
}

double StallMonitor::next_sample_at() const {
  return std::max(sample_due_, progressed_at_ + std::clamp(detector_.patience() * kPatienceShare,
                                                           kEarliestSample, kLatestFirstSample));
}

double StallMonitor::longest_pause() const {
  if (is_wanted_by_peers() || collectives_.is_expected() || StallReporter::is_near(detector_)) return 0;
  return is_armed() ? std::min(poll_interval(), next_sample_at() - context_.now) : poll_interval();
}

void StallMonitor::review() {
  if (!is_topmost_ && context_.settings.stall_after)
    is_topmost_ = !context_.identity.forked && !has_watched_ancestor();
  follow_steps();
  viewer_.extras.computed_at = meter_.follow_cpu(context_.now, detector_.patience());
  collect_collectives();
  forget_standstill(false);
  talk_to_peers();
  if (sample_is_due()) take_sample();
  if (!detector_.stall()) reporter_.withdraw();
  if (StallReporter::is_near(detector_))
    reporter_.prepare(detector_, {*find_training_thread(), poll_interval(), is_between_tasks_,
                                  collectives_.is_expected(), loop_});
}

}  // namespace memvigil
