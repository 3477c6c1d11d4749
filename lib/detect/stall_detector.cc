#include "detect/stall_detector.h"

#include <utility>

namespace memvigil {
namespace {

// The default patience is the largest of the first three.
constexpr double kLeastPatience = 60;
constexpr double kUsualSteps = 10;
constexpr double kLongestIdleSpells = 2;
constexpr double kFirstStepPatience = 120;
constexpr double kStepSmoothing = 4;  // and no step counts as more than so many usual ones

constexpr double kSamplesPerPatience = 20;
constexpr double kShortestSampleInterval = 0.25;
constexpr double kLongestSampleInterval = 3;
constexpr int kHeartbeatSamples = 3;  // work that comes more seldom than this is only a heartbeat
// However late samples come. It takes one to start from, and two more to see that helpers keep on.
constexpr int kFewestIdleSamples = 3;
constexpr size_t kMostStacksWaitedIn = 256;

const Patience* patience_in(const ActivitySample& sample, Activity activity, LoopPosition position) {
  const bool may_await_device =
      sample.runs_ahead && may_be_signal(sample.wait) && position >= LoopPosition::kOuterLoop;
  const Wait wait = may_await_device ? Wait::kDeviceSync : sample.wait;
  return stall_rules::rule_for(wait, activity, position, sample.side_work).patience;
}

}  // namespace

bool could_stall(const ActivitySample& sample) {
  return sample.is_armed && patience_in(sample, Activity::kIdle, sample.position) != &stall_rules::kNever;
}

void StallDetector::note_steps(int64_t taken, double seconds) {
  if (taken == taken_) return;
  if (taken_ > 0) {
    const double step = (seconds - stepped_at_) / static_cast<double>(taken - taken_);
    const double usual = usual_step_.value_or(step);
    usual_step_ = usual + (std::min(step, usual * kStepSmoothing) - usual) / kStepSmoothing;
    // A hang that was put right after hours must not hide the next.
    longest_idle_ = std::max(longest_idle_, std::min(spell_.longest_idle, 2 * stall_rules::kHalfTimeout));
  }
  taken_ = taken;
  stepped_at_ = seconds;
  note_milestone(seconds);
}

void StallDetector::note_milestone(double seconds) {
  worked_at_ = seconds;
  still_samples_ = 0;
  restart(seconds);
}

void StallDetector::excuse(double now, double seconds) {
  spell_.stall.reset();
  spell_.excused_until = now + seconds;
  spell_.seconds_left = seconds;
}

void StallDetector::restart(double seconds) {
  samples_since_helpers_ = kHeartbeatSamples;
  spell_ = {seconds};
}

void StallDetector::note_suspension(double seconds) {
  // A process that thrashes also loses whole seconds.
  if (!spell_.stall && spell_.thrashing_seconds == 0) restart(seconds);
}

double StallDetector::patience() const {
  if (stall_after_) return *stall_after_;
  if (!usual_step_) return kFirstStepPatience;
  return std::max({kLeastPatience, kUsualSteps * *usual_step_, kLongestIdleSpells * longest_idle_});
}

double StallDetector::sample_interval() const {
  return std::clamp(patience() / kSamplesPerPatience, kShortestSampleInterval, kLongestSampleInterval);
}

double StallDetector::seconds_to_next_sample() const {
  return std::clamp(seconds_left(), kShortestSampleInterval, sample_interval());
}

bool StallDetector::shows_progress(const ActivitySample& sample) {
  const bool helpers = sample.helpers_transferring || (sample.helpers_computing && !may_spin(sample.wait));
  const bool helpers_keep_on = helpers && samples_since_helpers_ < kHeartbeatSamples;
  samples_since_helpers_ = helpers ? 0 : std::min(samples_since_helpers_ + 1, kHeartbeatSamples);
  const bool moved = std::exchange(stack_hash_, sample.stack_hash) != sample.stack_hash;
  if (moved) moved_at_ = sample.seconds;
  // A loop that polls soon runs out of new places to wait in.
  std::set<uint64_t>& stacks = spell_.stacks_waited_in;
  const bool waits_somewhere_new = sample.wait != Wait::kRunning && stacks.size() < kMostStacksWaitedIn &&
                                   stacks.insert(sample.stack_hash).second && stacks.size() > 1;
  if (helpers_keep_on || waits_somewhere_new) return true;
  if (sample.wait == Wait::kRendezvous) return false;  // its retries allocate
  // A call that waits for a GPU spins in one place.
  return sample.producing || (sample.computing && !may_spin(sample.wait) && (moved || !sample.on_gpu));
}

// The other ranks wait in a collective while this one saves, or until it has a request to serve.
bool StallDetector::holds_up_ranks_rightly(const ActivitySample& sample) const {
  if (sample.is_rank && (sample.wait == Wait::kInput || sample.wait == Wait::kServing)) return true;
  const Patience* patience = patience_in(sample, Activity::kIdle, LoopPosition::kTrainingLoop);
  return patience == &stall_rules::kForStorage && sample.seconds - moved_at_ < patience->seconds(pace());
}

void StallDetector::judge(const ActivitySample& sample, Activity activity) {
  const double quiet = sample.seconds - spell_.began;
  const bool is_at_rest = activity == Activity::kIdle || activity == Activity::kSpinning;
  const double lasted = is_at_rest                         ? sample.seconds - spell_.idle_since
                        : activity == Activity::kThrashing ? spell_.thrashing_seconds
                                                           : quiet;
  spell_.seconds_left = std::max(patience_in(sample, activity, sample.position)->seconds(pace()) - lasted,
                                 spell_.excused_until - sample.seconds);
  if (spell_.seconds_left <= 0 && (!is_at_rest || spell_.idle_samples >= kFewestIdleSamples))
    spell_.stall = {activity, quiet, lasted};
}

void StallDetector::observe(const ActivitySample& sample) {
  const double elapsed = sample.seconds - std::exchange(spell_.sampled_at, sample.seconds);
  const bool own_progress = shows_progress(sample);
  if (own_progress || holds_up_ranks_rightly(sample)) worked_at_ = sample.seconds;
  still_samples_ = own_progress ? 0 : still_samples_ + 1;
  // A loop that polls is now and then caught on its way round.
  const bool is_telling = sample.wait != Wait::kRunning || sample.computing;
  if (!could_stall(sample)) {
    if (is_telling) spell_ = {sample.seconds};
    return;
  }
  const bool progress = own_progress || sample.ranks_working;
  if (progress) spell_.idle_since = sample.seconds;
  spell_.longest_idle = std::max(spell_.longest_idle, sample.seconds - spell_.idle_since);
  spell_.thrashing_seconds =
      std::max(spell_.thrashing_seconds + (sample.thrashing ? elapsed : -elapsed), 0.0);
  spell_.working_samples = progress ? spell_.working_samples + 1 : 0;
  spell_.idle_samples = progress ? 0 : spell_.idle_samples + (is_telling ? 1 : 0);
  if (!spell_.stall) {
    const Activity at_rest = sample.computing ? Activity::kSpinning : Activity::kIdle;
    // An evaluation may take what it needs, and so may whatever a loop polls for.
    const bool loops = sample.goes_round && sample.computing && !sample.side_work && !sample.ranks_working &&
                       (progress || sample.wait == Wait::kRunning);
    const Activity otherwise = loops ? Activity::kLooping : progress ? Activity::kWorking : at_rest;
    if (is_telling) judge(sample, sample.thrashing ? Activity::kThrashing : otherwise);
    return;
  }
  const bool is_over =
      spell_.stall->activity == Activity::kThrashing
          ? spell_.thrashing_seconds == 0 && progress
          : spell_.stall->activity < Activity::kWorking && spell_.working_samples > kHeartbeatSamples;
  if (is_over) restart(sample.seconds);
}

}  // namespace memvigil
