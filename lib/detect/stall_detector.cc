#include "detect/stall_detector.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace memvigil {
namespace {

constexpr double kLeastPatience = 60;
constexpr double kFirstStepPatience = 120;
constexpr double kUsualSteps = 10;
constexpr double kSlowWaitFactor = 5;
constexpr double kBusyFactor = 30;
// Half of the ten minutes that PyTorch gives NCCL. Ranks on other hosts may be busy, and out of sight.
constexpr double kCollectivePatience = 300;
constexpr int kLooksApart = 3;  // helpers that work more seldom than this are only a heartbeat
// However late looks come. It takes one to start from, and two more to see that helpers keep on.
constexpr int kFewestIdleLooks = 3;
constexpr size_t kMaxPositions = 256;

// As a checkpoint does, for a disk or an upload.
bool waits_for_storage(const ActivitySample& look) {
  const bool is_for_outside = look.wait == Wait::kSleep || look.wait == Wait::kSocket ||
                              look.wait == Wait::kPoll || look.wait == Wait::kJoin;
  return look.wait == Wait::kDisk || (look.side_work && is_for_outside);
}

}  // namespace

bool could_stall(const ActivitySample& look) {
  const Wait wait = look.wait;
  if (!look.is_armed || wait == Wait::kInput || wait == Wait::kServing || wait == Wait::kStopped)
    return false;
  if (may_spin(wait) || wait == Wait::kLoader) return true;
  return look.placement >= Placement::kBetween || (look.placement == Placement::kNear && wait == Wait::kLock);
}

void StallDetector::note_steps(int64_t taken, double seconds) {
  if (taken == taken_) return;
  if (taken_ > 0) {
    // One long gap moves it little.
    const double step = (seconds - stepped_at_) / static_cast<double>(taken - taken_);
    usual_step_ = usual_step_ ? *usual_step_ + (std::min(step, *usual_step_ * 4) - *usual_step_) / 4 : step;
    if (!stall_) longest_idle_ = std::max(longest_idle_, idle_seen_);
  }
  taken_ = taken;
  stepped_at_ = worked_at_ = seconds;
  restart(seconds);
}

void StallDetector::note_milestone(double seconds) {
  worked_at_ = seconds;
  restart(seconds);
}

void StallDetector::restart(double seconds) {
  looks_since_helpers_ = kLooksApart;
  restart_clocks(seconds);
}

void StallDetector::restart_clocks(double seconds) {
  quiet_since_ = idle_since_ = looked_at_ = seconds;
  idle_seen_ = thrashing_seconds_ = 0;
  looks_in_progress_ = idle_looks_ = 0;
  positions_.clear();
  seconds_left_ = INFINITY;
  stall_.reset();
}

void StallDetector::note_suspension(double seconds) {
  // A process that thrashes also loses whole seconds.
  if (!stall_ && thrashing_seconds_ == 0) restart(seconds);
}

double StallDetector::patience() const {
  if (stall_after_) return *stall_after_;
  if (!usual_step_) return kFirstStepPatience;
  return std::max({kLeastPatience, kUsualSteps * *usual_step_, 2 * longest_idle_});
}

double StallDetector::look_interval() const { return std::clamp(patience() / 20, 0.25, 3.0); }

bool StallDetector::shows_progress(const ActivitySample& look) {
  const bool helpers = look.helpers_transferring || (look.helpers_computing && !may_spin(look.wait));
  const bool helpers_keep_on = helpers && looks_since_helpers_ < kLooksApart;
  looks_since_helpers_ = helpers ? 0 : std::min(looks_since_helpers_ + 1, kLooksApart);
  const bool moved = std::exchange(position_, look.position) != look.position;
  if (moved) moved_at_ = look.seconds;
  // A loop that polls soon runs out of new places to wait in.
  const bool waits_somewhere_new = look.wait != Wait::kRunning && positions_.size() < kMaxPositions &&
                                   positions_.insert(look.position).second && positions_.size() > 1;
  if (helpers_keep_on || waits_somewhere_new) return true;
  if (look.wait == Wait::kRendezvous) return false;  // its retries allocate
  if (look.producing) return true;
  // A call that waits for a GPU spins in one place.
  return look.computing && !may_spin(look.wait) && (moved || !look.on_gpu);
}

double StallDetector::idle_limit(const ActivitySample& look) const {
  const double least = 3 * usual_step_.value_or(0);
  // With NCCL, a rank waits for the others at its next sync with the device.
  const bool may_wait_for_ranks = look.is_rank ? may_spin(look.wait) : is_for_ranks(look.wait);
  if (may_wait_for_ranks && !stall_after_) return std::max(kCollectivePatience, least);
  if (may_spin(look.wait))
    return stall_after_.value_or(std::max(std::min(patience(), kCollectivePatience), least));
  if (look.computing) return std::max(kCollectivePatience, stall_after_.value_or(least));
  const bool is_slow =
      waits_for_storage(look) || (look.wait == Wait::kSleep && look.placement == Placement::kBetween);
  return patience() * (is_slow ? kSlowWaitFactor : 1);
}

void StallDetector::judge(const ActivitySample& look) {
  const double quiet = look.seconds - quiet_since_;
  const double idle = look.seconds - idle_since_;
  // Waiting for ranks that work is no fault of this one.
  const bool may_be_too_busy =
      look.placement == Placement::kInside && !look.side_work && !may_spin(look.wait);
  const double idle_left =
      std::max(idle_limit(look) - idle, idle_looks_ < kFewestIdleLooks ? 0.1 : -INFINITY);
  const double busy_left = may_be_too_busy ? patience() * kBusyFactor - quiet : INFINITY;
  const double thrashing_left = look.thrashing ? patience() - thrashing_seconds_ : INFINITY;
  seconds_left_ = std::min({idle_left, busy_left, thrashing_left});
  if (seconds_left_ <= 0) {
    const StallKind at_rest = look.computing ? StallKind::kSpinning : StallKind::kIdle;
    stall_ = {look.thrashing   ? StallKind::kThrashing
              : idle_left <= 0 ? at_rest
                               : StallKind::kBusy,
              quiet, idle};
  }
}

void StallDetector::observe(const ActivitySample& look) {
  const double elapsed = look.seconds - std::exchange(looked_at_, look.seconds);
  const bool own_progress = shows_progress(look);
  // The other ranks of a server wait in a collective until this one has a request.
  const bool leads_a_server = look.is_rank && (look.wait == Wait::kInput || look.wait == Wait::kServing);
  const bool is_saving = waits_for_storage(look) && look.seconds - moved_at_ < patience() * kSlowWaitFactor;
  if (own_progress || leads_a_server || is_saving) worked_at_ = look.seconds;
  // A loop that polls is now and then caught on its way round.
  const bool is_telling = look.wait != Wait::kRunning || look.computing;
  if (!could_stall(look)) {
    if (is_telling) restart_clocks(look.seconds);
    return;
  }
  thrashing_seconds_ = std::max(thrashing_seconds_ + (look.thrashing ? elapsed : -elapsed), 0.0);
  const bool progress = own_progress || look.ranks_working;
  if (progress) idle_since_ = look.seconds;
  idle_seen_ = std::max(idle_seen_, look.seconds - idle_since_);
  looks_in_progress_ = progress ? looks_in_progress_ + 1 : 0;
  idle_looks_ = progress ? 0 : idle_looks_ + (is_telling ? 1 : 0);
  if (!stall_) {
    if (is_telling) judge(look);
    return;
  }
  const bool is_over = stall_->kind == StallKind::kThrashing
                           ? thrashing_seconds_ == 0 && progress
                           : stall_->kind != StallKind::kBusy && looks_in_progress_ > kLooksApart;
  if (is_over) restart(look.seconds);
}

}  // namespace memvigil
