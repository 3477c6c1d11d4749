#include "detect/forecaster.h"

#include <algorithm>
#include <cmath>

#include "base/units.h"

namespace memvigil {
namespace {

// Shares of the headroom. A buffer that fills looks like a leak until it is full, so the warning comes as
// late as it can and still be out before a quarter is gone.
constexpr double kAlarmingShare = 0.17;
constexpr double kAlarmingShareElsewhere = 0.2;  // the process that grows gets to speak: it knows the line
constexpr double kAlarmingShareOfLoading = 0.85;

constexpr double kSmallestAlarmingGrowth = 8 * kMiB;
constexpr double kLongestQuickLoad = 6;  // seconds
constexpr double kLeastDoubt = 0.05;

// A buffer that is allocated whole and written bit by bit has a known end.
bool fills_what_fits(const PeakRise& rise, const Usage& now, double headroom) {
  return rise.own_share() > 0.9 && rise.last.promised - rise.first.promised < rise.growth / 8 &&
         now.promised - now.own < headroom;
}

Estimate scaled(const Estimate& estimate, double factor) {
  return {estimate.low * factor, estimate.likely * factor, estimate.high * factor};
}

}  // namespace

Forecaster::Forecaster(bool follows_total)
    : by_step_{{PeakHistory::Axis::kSteps, follows_total}},
      by_time_{{PeakHistory::Axis::kSeconds, follows_total}} {}

void Forecaster::add(const Usage& usage) {
  if (within_step_) {
    within_step_->absorb(usage);
  } else {
    within_step_ = usage;
  }
  if (usage.steps_taken > steps_taken_) {
    add_step(*within_step_);
    within_step_.reset();
  } else if (steps_taken_ == 0 || usage.moment.seconds - last_step_seconds_ >= 0.5) {
    add_between_steps(usage);
  }
  const Track& track = by_time_.rise ? by_time_ : by_step_;
  forecast_ = track.rise ? std::optional(project(track, *track.rise)) : std::nullopt;
  if (forecast_) warned_up_to_ = std::max(warned_up_to_, usage.job);
}

void Forecaster::add_step(const Usage& usage) {
  const bool is_first = steps_taken_ == 0;
  if (!is_first) longest_step_ = std::max(longest_step_, usage.moment.seconds - last_step_seconds_);
  steps_taken_ = usage.steps_taken;
  last_step_seconds_ = usage.moment.seconds;
  end(by_time_);
  by_time_.history.clear();
  // The first step's peak is that of all the loading.
  if (is_first) return;
  by_step_.history.add(usage);
  judge(by_step_);
}

void Forecaster::add_between_steps(const Usage& usage) {
  by_time_.history.add(usage);
  judge(by_time_);
  if (!by_step_.rise) return;
  const double rose_for = by_step_.rise->last.moment.seconds - by_step_.rise->first.moment.seconds;
  if (usage.moment.seconds - last_step_seconds_ > std::max({3.0, 4 * longest_step_, rose_for / 4}))
    end(by_step_);
}

void Forecaster::judge(Track& track) {
  const auto best = track.history.best_rise();
  if (!track.rise) {
    if (best && is_alarming(track, *best)) track.rise = best;
  } else if (best && best->growth >= track.rise->growth / 2) {
    track.rise = best;
  } else if (!track.history.goes_on(*track.rise, 2.5)) {
    end(track);
  }
}

void Forecaster::end(Track& track) {
  if (track.rise) survived_ = warned_up_to_;
  track.rise.reset();
}

bool Forecaster::is_alarming(const Track& track, const PeakRise& rise) const {
  const Forecast forecast = project(track, rise);
  const auto headroom = static_cast<double>(forecast.outlook.headroom_bytes);
  // The next tooth of a sawtooth is no news until it rises well past the last.
  const double past_survived = (forecast.job_bytes - survived_) * rise.slope / rise.job_slope;
  if (forecast.grown < kSmallestAlarmingGrowth ||
      past_survived < kAlarmingShare * (past_survived + headroom) ||
      fills_what_fits(rise, track.history.latest(), headroom)) {
    return false;
  }
  if (&track == &by_step_)
    return forecast.share_gone() >= (forecast.grows_here() ? kAlarmingShare : kAlarmingShareElsewhere);
  // A launcher sees its children grow, and cannot know that they are only loading.
  if (!forecast.grows_here()) return false;
  const bool may_be_loading = expects_steps_ || steps_taken_ > 0 ||
                              rise.last.input - rise.first.input >= rise.growth * rise.own_share() / 4 ||
                              rise.last.moment.seconds - rise.first.moment.seconds < kLongestQuickLoad;
  return forecast.share_gone() >= (may_be_loading ? kAlarmingShareOfLoading : kAlarmingShare);
}

Forecast Forecaster::project(const Track& track, const PeakRise& rise) const {
  const PeakHistory& history = track.history;
  const Usage& now = history.latest();
  const PeakHistory::Crest crest = history.crest(rise);
  const double room = now.limit - history.others(rise);
  const double headroom = std::max(room - crest.usual, 0.0);
  // The whole rise gives the surer slope, unless the pace has clearly changed.
  const double slope = std::abs(rise.late_slope / rise.slope - 1) < 0.1 ? rise.slope : rise.late_slope;
  const auto [slowest, fastest] = std::minmax(rise.slope, rise.late_slope);
  const Estimate left{std::max(room - crest.highest, 0.0) / fastest * (1 - kLeastDoubt), headroom / slope,
                      headroom / slowest * (1 + kLeastDoubt)};
  const double seconds_per_unit = std::max(now.moment.seconds - rise.first.moment.seconds, 1e-6) /
                                  (history.position(now) - history.position(rise.first));
  const bool in_steps = &track == &by_step_;
  return {.outlook = {.step = now.moment.step,
                      .seconds = now.moment.seconds,
                      .limit_bytes = static_cast<int64_t>(now.limit),
                      .headroom_bytes = static_cast<int64_t>(headroom),
                      .steps_left = in_steps ? std::optional(left) : std::nullopt,
                      .seconds_left = scaled(left, seconds_per_unit)},
          .since = rise.first.moment,
          .grown = rise.growth + history.gain_since(rise.last, rise) * rise.slope / rise.job_slope,
          .bytes_per_step = in_steps ? std::optional(slope) : std::nullopt,
          .bytes_per_second = slope / seconds_per_unit,
          .own_share = rise.own_share(),
          .job_bytes = now.job};
}

std::optional<Forecast> Forecaster::trend() const {
  if (forecast_) return forecast_;
  const Track& track = steps_taken_ > 0 ? by_step_ : by_time_;
  const auto rise = track.history.best_rise();
  return rise ? std::optional(project(track, *rise)) : std::nullopt;
}

}  // namespace memvigil
