#include "monitors/sampler_steering.h"

#include "base/units.h"
#include "track/sampler.h"

namespace memvigil {

void SamplerSteering::observe(const Observation& observation) {
  constexpr int64_t kNoticeableGrowth = 4 * kMiB;
  constexpr double kLingering = 1.5;
  fit_sampler_to_heap(observation.domains.front().floor);
  const bool warms_up = observation.at_step && observation.steps_taken <= kWarmUpSteps;
  // Only a new high counts, so a steady job or a sawtooth soon costs no more than before.
  if (observation.kernel.resident_floor >= resident_high_ + kNoticeableGrowth) {
    resident_high_ = observation.kernel.resident_floor;
    growing_until_ = context_.now + kLingering;
  }
  // Every job grows in its first steps, which says nothing of the next.
  if (warms_up) growing_until_ = 0;
  fit_sampler_to_growth(warms_up || context_.now < growing_until_);
}

}  // namespace memvigil
