#pragma once

#include <cstdint>
#include <optional>

#include "detect/leak.h"
#include "simulation/simulated_job.h"

namespace memvigil::simulation {

enum class Judge : uint8_t { kMemvigil, kMemvigilsNotes, kThreshold, kStraightLine };

struct Verdict {
  JobTraits job;
  bool alerted = false;        // at any time
  bool active_at_end = false;  // of a healthy run
  bool found_in_time = false;  // the leak, before it had taken a tenth of the headroom
  double headroom_leaked = 0;  // as a share, by then
  std::optional<Leak> latest_leak;
  bool right_line = false;
  std::optional<double> rate_error;  // relative, when it was found
};

Verdict judge_job(Judge judge, uint64_t seed, bool leaks);

// How the forecaster does on a job that runs until its peaks have taken the headroom.
struct ForecastVerdict {
  JobTraits job;
  int warnings = 0;
  bool warned_in_time = false;  // before the leak had taken a quarter of the headroom
  double worst_error = 0;       // in the step of death, from halfway on, as a share of the leak's life
};

// None for a leak so slow that the job would take long to simulate.
std::optional<ForecastVerdict> forecast_job(uint64_t seed, bool leaks);

// Would take a tenth of the headroom within a million steps.
inline bool leak_matters(const JobTraits& job) { return job.leak_rate * 1e6 >= job.headroom / 10; }

}  // namespace memvigil::simulation
