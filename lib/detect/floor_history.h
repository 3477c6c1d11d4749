#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "base/options.h"
#include "detect/leak.h"
#include "detect/scales.h"
#include "detect/trend.h"
#include "model/observation.h"

namespace memvigil {

struct SeriesKey {
  Signal signal;
  Domain domain;
  LineId line = 0;
  auto operator<=>(const SeriesKey&) const = default;
};

// The floors of every line and domain along one axis, steps or seconds, at every time scale.
class FloorHistory {
 public:
  struct Place {
    double x = 0;
    Moment moment;
    int64_t steps = 0;
    bool operator<(const Place& other) const { return x < other.x; }
  };

  struct Series {
    Scales<float> floors;
    SawtoothMemory sawtooth;
    double latest = 0;
    double error = 0;
    uint64_t last_seen = 0;
  };

  // The last `size` buckets of a scale.
  struct Window {
    size_t scale;
    size_t size;
  };

  explicit FloorHistory(LeakMinimum minimum) : minimum_(minimum) {}

  // When there are too many lines, it forgets those gone longest, unless they are `needed`.
  void add(double x, const Observation& observation, const std::function<bool(LineId)>& needed);
  void clear();

  uint64_t count() const { return count_; }
  const Place& first() const { return first_; }
  const Place& latest() const { return latest_; }
  const std::map<SeriesKey, Series>& series() const { return series_; }
  std::optional<int64_t> headroom(Domain domain) const;
  // What usually counts as a leak in this domain.
  double least_bytes(Domain domain) const;

  // The finest window that reaches back to x.
  Window window_since(double x) const;
  Place place_at(Window window, size_t index) const;
  std::vector<double> xs(Window window) const;
  std::vector<double> floors(const SeriesKey& key, Window window) const;
  double gain(const Scales<float>& values, Window window) const;
  double gain(const SeriesKey& key, Window window) const { return gain(series_.at(key).floors, window); }
  double input_bytes(Window window) const { return gain(input_, window); }
  // The sampling error of a domain's total, at whichever end of the window it is larger.
  double total_error(Domain domain, Window window) const;

 private:
  uint64_t first_bucket(Window window) const { return (count_ >> window.scale) - window.size; }
  Series& note(const SeriesKey& key, int64_t floor, int64_t error);
  void fill_unseen_lines(const std::function<bool(LineId)>& needed);

  LeakMinimum minimum_;
  uint64_t count_ = 0;
  Place first_;
  Place latest_;
  Scales<Place> places_;
  Scales<float> input_;
  std::map<SeriesKey, Series> series_;
  std::map<Domain, Scales<float>> negated_errors_;  // so that a bucket keeps the largest
  std::map<Domain, int64_t> headroom_;
};

}  // namespace memvigil
