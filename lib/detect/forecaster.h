#pragma once

#include <optional>

#include "detect/peak_history.h"
#include "model/outlook.h"

namespace memvigil {

struct Forecast {
  Outlook outlook;
  Moment since;
  double grown = 0;
  std::optional<double> bytes_per_step;
  double bytes_per_second = 0;
  double own_share = 0;  // of the job's growth
  double job_bytes = 0;

  bool grows_here() const { return own_share >= 1.0 / 16; }
  // Of the headroom that there was when the growth began.
  double share_gone() const { return grown / (grown + static_cast<double>(outlook.headroom_bytes)); }
};

// Says when the job's peaks will reach one limit: step by step, and by the clock while no step comes.
class Forecaster {
 public:
  explicit Forecaster(bool follows_total = false);

  // Until the first step, growth is then more likely loading than a leak.
  void expect_steps() { expects_steps_ = true; }
  void add(const Usage& usage);

  // Set while the growth is worth a warning.
  const std::optional<Forecast>& forecast() const { return forecast_; }
  // Any steady growth, however far off the limit is.
  std::optional<Forecast> trend() const;

 private:
  struct Track {
    PeakHistory history;
    std::optional<PeakRise> rise;  // the one that is being warned of
  };

  void add_step(const Usage& usage);
  void add_between_steps(const Usage& usage);
  void judge(Track& track);
  void end(Track& track);
  bool is_alarming(const Track& track, const PeakRise& rise) const;
  Forecast project(const Track& track, const PeakRise& rise) const;

  Track by_step_;
  Track by_time_;
  std::optional<Usage> within_step_;
  std::optional<Forecast> forecast_;
  int64_t steps_taken_ = 0;
  double last_step_seconds_ = 0;
  double longest_step_ = 0;
  double warned_up_to_ = 0;  // the job's highest use under a warning
  double survived_ = 0;      // the same, once that warning has ended
  bool expects_steps_ = false;
};

}  // namespace memvigil
