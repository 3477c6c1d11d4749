#pragma once

#include "alert/cures/cure.h"
#include "model/fit_plan.h"

namespace memvigil {

struct PeakEvidence {
  const Peak& peak;
  Stack stack;                  // of the request that failed, if one did
  std::optional<FitPlan> plan;  // if the peak has a need
};

// For a job that does not fit, by what its peak is made of.
std::span<const Cure<PeakEvidence>> peak_cures();

}  // namespace memvigil
