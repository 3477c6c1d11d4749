#pragma once

#include <optional>
#include <vector>

#include "detect/growth/search.h"
#include "detect/leak.h"
#include "model/observation.h"

namespace memvigil {

// Finds leaks step by step, and in time windows while there are no steps.
class LeakDetector {
 public:
  explicit LeakDetector(LeakMinimum minimum = {});

  // Until the first step, growth is then more likely loading than a leak.
  void expect_steps() { expects_steps_ = true; }
  void observe(const Observation& observation);
  // At the end of a run no later drop can acquit a rise, so less of one will do.
  void conclude();

  std::vector<Leak> leaks() const;

 private:
  growth::LeakSearch by_step_;
  growth::LeakSearch by_time_;
  std::vector<growth::Reading> within_step_;  // the floors of a long step so far
  std::optional<double> last_step_seconds_;
  double longest_step_ = 0;
  bool expects_steps_ = false;
};

}  // namespace memvigil
