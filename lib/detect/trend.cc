#include "detect/trend.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace memvigil {

double median_slope(std::span<const double> x, std::span<const double> y) {
  std::vector<double> slopes;
  // Near neighbours on a staircase mostly give a slope of zero.
  const size_t gap = std::max<size_t>(x.size() / 4, 1);
  for (size_t left = 0; left < x.size(); ++left) {
    for (size_t right = left + gap; right < x.size(); ++right) {
      if (x[right] > x[left]) slopes.push_back((y[right] - y[left]) / (x[right] - x[left]));
    }
  }
  if (slopes.empty()) return 0;
  const auto middle = slopes.begin() + std::ssize(slopes) / 2;
  std::ranges::nth_element(slopes, middle);
  return *middle;
}

std::optional<Rise> steady_rise(std::span<const double> x, std::span<const double> y) {
  constexpr double kLeastQuarterPace = 0.45;
  constexpr double kLeastLatePace = 0.7;
  constexpr double kMostNoise = 0.04;

  // What was never given back later.
  const size_t last = y.size() - 1;
  std::vector<double> kept(y.begin(), y.end());
  double noise = 0;
  for (size_t index = last; index-- > 0;) {
    kept[index] = std::min(kept[index], kept[index + 1]);
    noise += (y[index] - kept[index]) / static_cast<double>(last);
  }
  const double growth = kept[last] - kept[0];
  const double span = x[last] - x[0];
  if (growth <= 0 || span <= 0 || noise > kMostNoise * growth) return std::nullopt;

  const auto pace = [&](size_t from, size_t to) {
    return (kept[to] - kept[from]) / growth * span / (x[to] - x[from]);
  };
  for (size_t quarter = 0; quarter < 4; ++quarter) {
    if (pace(last * quarter / 4, last * (quarter + 1) / 4) < kLeastQuarterPace) return std::nullopt;
  }
  if (pace(last / 2, last) < kLeastLatePace) return std::nullopt;

  Rise rise{.start = kept[0], .slope = median_slope(x, kept), .late_pace = pace(last / 2, last)};
  rise.growth = std::min(growth, rise.slope * span);
  for (size_t index = 1, rose = 0; index <= last; ++index) {
    rise.longest_pause = std::max(rise.longest_pause, x[index] - x[rose]);
    if (kept[index] - kept[rose] > growth / static_cast<double>(4 * last)) rose = index;
  }
  return rise;
}

bool drifts_up(std::span<const double> y) {
  constexpr double kLeastDrift = 6;  // in standard errors
  const auto moves = static_cast<double>(y.size() - 1);
  const double mean = (y.back() - y.front()) / moves;
  double squares = 0;
  for (size_t index = 1; index < y.size(); ++index) squares += std::pow(y[index] - y[index - 1] - mean, 2);
  return mean * moves >= kLeastDrift * std::sqrt(squares);
}

bool SawtoothMemory::may_distort(const Rise& rise, double first_x, double last_x) const {
  return tooth_.is_recent(last_x) && tooth_.height >= rise.growth / 4 &&
         last_x - first_x <= 4 * tooth_.period;
}

void SawtoothMemory::add(double x, double y, double smallest) {
  if (falling_to_ && y > *falling_to_ + smallest) {
    falling_to_.reset();
    peak_ = y;
  }
  if (!falling_to_ && y >= peak_) {
    peak_ = y;
    peak_x_ = x;
  }
  if (y > falling_to_.value_or(peak_ - smallest)) return;

  falling_to_ = y;
  const double height = peak_ - y;
  if (height < tooth_.height / 2 && tooth_.is_recent(x)) return;
  const bool same_fall = tooth_.fell_at > peak_x_;
  const double period = same_fall ? tooth_.period : x - trough_x_;
  // Epochs differ, so a lower tooth does not wipe out the memory of a higher one.
  if (tooth_.is_recent(x)) {
    tooth_ = {std::max(peak_, tooth_.top), std::max(height, tooth_.height), x,
              std::max(period, tooth_.period)};
  } else {
    tooth_ = {peak_, height, x, period};
  }
  trough_x_ = x;
}

bool SawtoothMemory::explains(const Rise& rise, double first_x, double last_x) const {
  const bool rose_across_teeth = last_x - first_x > 2 * tooth_.period;
  const bool same_pace = rise.slope * tooth_.period >= tooth_.height / 4;
  return tooth_.is_recent(last_x) && !rose_across_teeth && same_pace &&
         rise.start + rise.growth <= tooth_.top + tooth_.height / 2;
}

}  // namespace memvigil
