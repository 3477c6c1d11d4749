#include "detect/growth/escalation.h"

#include <algorithm>
#include <cmath>

#include "detect/growth/policy.h"

namespace memvigil::growth {
namespace {

bool fits(const Prospect& growth, std::optional<double> more) {
  return more && *more < growth.room.value_or(INFINITY) * kUsableShareOfRoom;
}

std::optional<double> until_step(const Prospect& growth, std::optional<int64_t> step,
                                 std::optional<double> per_step) {
  if (!per_step || !step || *step < growth.steps_taken) return std::nullopt;
  return *per_step * static_cast<double>(*step - growth.steps_taken);
}

// A bound that it has grown well past was none.
std::optional<double> until_full(const Prospect& growth) {
  if (!growth.bound || kMostShare * growth.grown > *growth.bound) return std::nullopt;
  return std::max(*growth.bound - growth.grown, 0.0);
}

// Over a few steps, warm-up and garbage that awaits collection rise as steeply, so those wait while they can.
bool nears_limit(const Prospect& growth, const LeakFacts& facts) {
  const bool is_young = growth.per_step && facts.steps < kEnoughSteps;
  const double next_step = is_young && growth.room ? *growth.per_step / (growth.grown + *growth.room) : 0;
  return growth.share_of_room() >=
         (is_young ? std::max(kLatestShare - next_step, kUrgentShare) : kUrgentShare);
}

// A cache that is full after one pass outlives the epoch too, so the growth must go on as well.
bool outlives_epoch(const Prospect& growth) {
  const std::optional<double>& at_end = growth.grown_at_epoch_end;
  return at_end &&
         growth.grown - *at_end >= kGainAfterExcuse * std::min(*at_end, growth.room.value_or(INFINITY));
}

bool waits_for_epoch(const Prospect& growth) {
  const auto fits_at = [&](std::optional<double> per_step) {
    return fits(growth, until_step(growth, growth.plan.epoch_end, per_step));
  };
  if (growth.grown_at_epoch_end) return !outlives_epoch(growth);
  // The allocator's holes add to the pace of a cache that fills, until they are used again.
  return fits_at(growth.per_step) ||
         (growth.share_of_room() < kCriticalShare && fits_at(growth.live_per_step));
}

}  // namespace

double share_room(double room, double grown, double all_grown) {
  return room * std::clamp(grown / all_grown, 1 / kMostColleagues, 1.0);
}

std::optional<double> Prospect::until_job_ends() const { return until_step(*this, plan.last_step, per_step); }

void EpochMark::add(const Plan& plan, bool by_step, double grown) {
  if (!epochs_ended_before_) epochs_ended_before_ = plan.epochs_ended;
  if (by_step && plan.epochs_ended > epochs_ended_before_ && !grown_at_end_) grown_at_end_ = grown;
}

Grounds judge_leak(const Prospect& growth, const LeakFacts& facts) {
  using enum Grounds;
  const bool will_be_reset = facts.holding == Holding::kUntilReset;
  if (facts.is_slight) return kSlight;
  if (facts.is_side_effect && !nears_limit(growth, facts)) return kSideEffect;
  if (fits(growth, until_full(growth))) return kBounded;
  if (facts.is_asked_for) return kAskedFor;
  if (facts.holding == Holding::kGraph || facts.holding == Holding::kLost) return kConclusive;
  if (!growth.per_step && (facts.in_one_call || (will_be_reset && !facts.at_exit))) return kPeak;
  if (facts.at_exit) {
    // The last epoch's metrics have had no step in which to be seen gone.
    const bool ended_with_epoch = growth.grown_at_epoch_end && !outlives_epoch(growth);
    return will_be_reset && ended_with_epoch ? kEpochEndsFirst : kGoesOnAtExit;
  }
  if (facts.awaits_holder && growth.share_of_room() < kLatestShare) return kAwaitsHolder;
  if (outlives_epoch(growth)) return kOutlivesEpoch;
  if (waits_for_epoch(growth)) return kEpochEndsFirst;
  if (fits(growth, growth.until_job_ends())) return kJobEndsFirst;
  return nears_limit(growth, facts) ? kNearsLimit : kFarFromLimit;
}

bool will_fit(const Prospect& growth) {
  return fits(growth, until_full(growth)) || waits_for_epoch(growth) || fits(growth, growth.until_job_ends());
}

}  // namespace memvigil::growth
