#pragma once

#include <optional>
#include <span>

namespace memvigil {

// Theil-Sen: the median of the slopes between pairs of points, which spikes do not move.
double median_slope(std::span<const double> x, std::span<const double> y);

inline constexpr double kUnslowedPace = 0.93;  // of Rise::late_pace

struct Rise {
  double start = 0;  // the level that it rose from
  double growth = 0;
  double slope = 0;
  double late_pace = 0;      // of the second half, against the whole
  double longest_pause = 0;  // along x
};

// The rise of a series of minima, if it is steady: spread over every quarter, not dying away, and well
// above the noise. Warm-up, one jump, a spike or a flat noisy series give none. Needs 8 points.
std::optional<Rise> steady_rise(std::span<const double> x, std::span<const double> y);

// Whether a series gains too regularly to be a random walk that happened to go up.
bool drifts_up(std::span<const double> y);

// Remembers the largest recent rise that was given back, such as an epoch's worth of metrics.
class SawtoothMemory {
 public:
  // Moves of less than `smallest` are noise.
  void add(double x, double y, double smallest);

  // Whether a rise over [first_x, last_x] is only the next tooth.
  bool explains(const Rise& rise, double first_x, double last_x) const;
  // Whether its teeth are high and long enough to make up much of such a rise in a total.
  bool may_distort(const Rise& rise, double first_x, double last_x) const;

 private:
  struct Tooth {
    double top = 0;
    double height = 0;
    double fell_at = 0;
    double period = 0;

    bool is_recent(double x) const { return x - fell_at <= 3 * period; }
  };

  Tooth tooth_;
  double trough_x_ = 0;
  double peak_ = 0;
  double peak_x_ = 0;
  std::optional<double> falling_to_;
};

}  // namespace memvigil
