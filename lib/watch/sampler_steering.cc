#include "watch/sampler_steering.h"

#include "base/units.h"
#include "track/sampler.h"

namespace memvigil {

void SamplerSteering::observe(const Observation& observation) {
  constexpr int64_t kNoticeableGrowth = 4 * kMiB;
  constexpr double kLingering = 1.5;
  fit_sampler_to_heap(observation.domains.front().floor);
  if (observation.at_step && observation.steps_taken <= kWarmUpSteps) {
    // Every job grows in its first steps, and those have free samples.
    resident_high_ = observation.kernel.resident_peak;
    growing_until_ = 0;
  } else if (observation.kernel.resident_floor >= resident_high_ + kNoticeableGrowth) {
    // Only a new high counts, so a steady job or a sawtooth soon costs no more than before.
    resident_high_ = observation.kernel.resident_floor;
    growing_until_ = context_.now + kLingering;
  }
  fit_sampler_to_growth(context_.now < growing_until_);
}

}  // namespace memvigil
