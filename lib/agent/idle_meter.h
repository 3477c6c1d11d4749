#pragma once

#include <cstdint>

#include "base/clock.h"

namespace memvigil {

// Tells a worker's watch thread whether the job has run of late. Memory that no one touches does not grow,
// so an idle worker needs no readings.
class IdleMeter {
 public:
  bool job_is_idle(double now) {
    const int64_t used = nanoseconds_on(CLOCK_PROCESS_CPUTIME_ID) - thread_cpu_nanoseconds();
    if (used - used_before_ >= kLeastWorkNanoseconds) worked_at_ = now;
    if (worked_at_ == now || now - counted_since_ > kLinger) {
      used_before_ = used;
      counted_since_ = now;
    }
    if (now - worked_at_ > kLinger && now - round_at_ < kLongestRest) return true;
    round_at_ = now;
    return false;
  }

 private:
  static constexpr int64_t kLeastWorkNanoseconds = 1'000'000;  // a loop that polls stays below it
  static constexpr double kLinger = 1.2;                       // enough for the last work to be recorded
  static constexpr double kLongestRest = 20;                   // so that the run file shows a living process

  int64_t used_before_ = 0;
  double counted_since_ = 0;
  double worked_at_ = 0;
  double round_at_ = 0;
};

}  // namespace memvigil
