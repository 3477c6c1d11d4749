#pragma once

#include <cstdint>

#include "model/plan.h"

namespace memvigil {

// Merges what the job has stated with what hooks have found, and leaves out whatever the job has outrun.
// An epoch counts as ended once the job has gone on to the next, and so has run its end-of-epoch code.
class PlanKeeper {
 public:
  // In the job's own numbering. 0 is unknown.
  void state(int64_t last_step, int64_t steps_per_epoch);
  void infer(const Plan& plan) { inferred_ = plan; }
  void note_step(int64_t previous_number, int64_t number);
  Plan at(int64_t number, int64_t taken, double seconds) const;

 private:
  int64_t epoch_of(int64_t number) const;

  Plan inferred_;
  int64_t last_step_ = 0;
  int64_t steps_per_epoch_ = 0;
  int64_t epochs_ended_ = 0;
  bool is_new_ = false;  // no step has come since it was stated, so the numbers may yet leap
};

}  // namespace memvigil
