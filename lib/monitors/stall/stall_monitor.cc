#include "monitors/stall/stall_monitor.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/hash.h"
#include "runtime/process_state.h"

namespace memvigil {
namespace {

// Rounds come ten times a second. After a longer gap than this, the whole process has stood still.
constexpr double kSuspensionGap = 1;

uint64_t position_of(const Stack& stack) {
  uint64_t hash = 0;
  for (const Frame& frame : stack)
    hash = mix(mix(hash, hash_text(frame.function)), frame.line + frame.offset);
  return hash;
}

bool has_user_frame(const Stack& stack) { return std::ranges::any_of(telling_frames(stack), &Frame::user); }

}  // namespace

StallMonitor::StallMonitor(MonitorContext& context)
    : context_(context), detector_(context_.settings.stall_after) {}

double StallMonitor::exchange_interval() const {
  return std::clamp(detector_.patience() / 10, 0.1, PeerChannel::kLongestPollInterval);
}

std::shared_ptr<const StepLocation> StallMonitor::find_driver() const {
  for (const auto& location : {context_.steps.stepped_at, context_.steps.armed_at}) {
    if (location && tid_of_pthread(location->pthread) == location->tid) return location;
  }
  return std::make_shared<const StepLocation>(ThreadViewer::main_thread());
}

// A round that was long because it named sites, on a loaded machine, has used the CPU meanwhile.
bool StallMonitor::was_suspended() {
  const double gap = context_.now - std::exchange(reviewed_at_, context_.now);
  const double cpu = static_cast<double>(thread_cpu_nanoseconds()) * 1e-9;
  const double used = cpu - std::exchange(cpu_at_review_, cpu);
  return gap > kSuspensionGap && (used < gap / 20 || used > gap);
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
  ranks_working_ = waits_for_ranks_ = false;
  meter_.reset();
  reporter_.end();
}

void StallMonitor::talk_to_peers() {
  const double interval = exchange_interval();
  const double recently = context_.now - interval - detector_.look_interval();
  const PeerChannel::PeerUpdate news =
      peers_.exchange(context_.now, {interval, detector_.worked_at() >= recently, waits_for_ranks_});
  ranks_working_ |= news.ranks_working;
  if (news.wants_attention) asked_until_ = context_.now + 4 * interval;
  owes_answer_ |= news.request != 0;
  if (!owes_answer_ && !news.blamed_by) return;
  const ProcessView own = viewer_.view_all(*find_driver());
  if (news.blamed_by) reporter_.accept_blame(*news.blamed_by, own);
  viewer_.want_sources(own.threads.front().stack);
  if (viewer_.awaits_sources()) return;
  if (std::exchange(owes_answer_, false)) peers_.answer(viewer_.view_all(*find_driver()));
}

// Before the first step, a job may be anywhere between arming and its loop.
void StallMonitor::locate(const StepLocation& driver, const ThreadView& thread, ActivitySample& look) {
  const StepState& steps = context_.steps;
  const auto place_from = [&](const std::shared_ptr<const StepLocation>& location) {
    const bool applies = location && location->tid == driver.tid;
    return applies ? place(viewer_.stack_of(*location), thread.stack, viewer_.outlines())
                   : Placement::kOutside;
  };
  const bool is_native = driver.python.state == nullptr;
  const bool is_promised =
      steps.armed_at && steps.arming == Arming::kPromised && (is_native || has_user_frame(thread.stack));
  if (is_promised || (!steps.stepped_at && is_handling_a_batch(thread.stack))) {
    look.placement = Placement::kInside;
  } else if (is_native && !has_user_frame(thread.stack)) {
    look.placement =
        thread.stack.empty() && look.wait == Wait::kRunning ? Placement::kBetween : Placement::kNear;
  } else if (steps.stepped_at) {
    look.placement = place_from(steps.stepped_at);
    // A loader that the job takes up between steps, or after them, is most likely for evaluation.
    if (look.placement != Placement::kInside &&
        (place_from(steps.armed_at) == Placement::kInside || is_handling_a_batch(thread.stack))) {
      look.placement = Placement::kInside;
      look.side_work = true;
    }
  } else {
    const bool iterates = look.wait != Wait::kJoin && is_in_counted_loop(thread.stack, viewer_.outlines());
    look.placement = std::max(place_from(steps.armed_at), iterates ? Placement::kBetween : Placement::kNear);
  }
}

void StallMonitor::take_look() {
  const std::shared_ptr<const StepLocation> driver = find_driver();
  const bool is_driver = driver->key != 0;
  viewer_.awaits_sources();
  const auto thread = viewer_.view(*driver);
  if (!thread) return detector_.observe({.seconds = context_.now, .is_armed = false});
  if (driver->python.state != nullptr) {
    viewer_.want_sources(thread->stack);
    for (const auto& location : {context_.steps.stepped_at, context_.steps.armed_at}) {
      if (location && location->tid == driver->tid) viewer_.want_sources(viewer_.stack_of(*location));
    }
    if (viewer_.awaits_sources()) return;
  }
  const auto names_it = [](const Frame& frame) { return frame.user && names_side_work(frame.function); };
  const WaitSetting setting = viewer_.setting();
  ActivitySample look{
      .seconds = context_.now,
      .wait = thread->wait,
      .position = position_of(thread->stack),
      .side_work = names_side_work(context_.steps.phase) || std::ranges::any_of(thread->stack, names_it),
      .on_gpu = setting.on_gpu && (!thread->stack.empty() || viewer_.accelerators().nccl),
      .is_rank = setting.is_rank,
      .is_armed = is_driver,
      .ranks_working = std::exchange(ranks_working_, false)};
  if (is_driver) locate(*driver, *thread, look);
  if (could_stall(look) || context_.now < asked_until_ || look.wait == Wait::kRunning) {
    meter_.measure(*driver, context_.gauges, look);
  } else {
    meter_.reset();
  }
  // The parent of ranks would take their spinning for work.
  if (!is_driver && !setting.is_rank) look.helpers_computing = look.helpers_transferring = false;
  detector_.observe(look);
  reporter_.note_position(*thread);
  waits_for_ranks_ = (setting.is_rank || is_for_ranks(look.wait)) && could_stall(look) &&
                     detector_.worked_at() < context_.now && !detector_.stall();
  look_due_ = context_.now + std::clamp(detector_.seconds_left(), 0.25, detector_.look_interval()) - 0.05;
}

bool StallMonitor::look_is_due() const {
  const StepState& steps = context_.steps;
  const bool may_be_awaited = steps.label.empty() && (steps.is_training() || context_.identity.rank);
  const bool has_cause =
      is_armed() || reporter_.is_blamed() || (may_be_awaited && context_.now < asked_until_);
  return has_cause && context_.now >= look_due_ &&
         context_.now - progressed_at_ >= std::clamp(detector_.patience() / 10, 0.2, 10.0);
}

void StallMonitor::review() {
  follow_steps();
  talk_to_peers();
  if (look_is_due()) take_look();
  if (!detector_.stall()) reporter_.withdraw();
  // The others' stacks should be there by the time that patience runs out.
  if (detector_.seconds_left() < PeerChannel::kLongestPollInterval + detector_.look_interval() + 0.5)
    reporter_.prepare(detector_, *find_driver(), exchange_interval());
}

}  // namespace memvigil
