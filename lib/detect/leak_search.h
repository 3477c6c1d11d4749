#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "detect/leak.h"
#include "detect/scales.h"
#include "detect/trend.h"
#include "model/observation.h"

namespace memvigil {

// A steady rise, before it is judged to matter.
struct Candidate {
  Signal signal;
  double bytes;
  double span;  // along the search's axis
  double seconds;
  double late_pace;
  double share_of_run;
  double share_of_headroom;
  double input_bytes;  // read by the process meanwhile
  double least_bytes;  // what usually counts as a leak in this domain
};

// Follows rising floors along one axis, steps or seconds, at every time scale.
class LeakSearch {
 public:
  using Standard = std::function<bool(const Candidate&)>;

  // A leak ends once its growth has been gone for `ending_delay` along the axis.
  LeakSearch(std::optional<int64_t> least_bytes, double ending_delay, int first_number);

  void add(double x, const Observation& observation);
  // Looks at the scales that the last observation added to, or at all.
  void raise_leaks(const Standard& standard, bool all_scales);
  // Ends every leak and forgets the series.
  void restart();

  void list(std::vector<Leak>& leaks) const;

 private:
  struct Place {
    double x = 0;
    Moment moment;
    int64_t steps = 0;
    bool operator<(const Place& other) const { return x < other.x; }
  };

  struct SeriesKey {
    Signal signal;
    Domain domain;
    LineId line = 0;
    auto operator<=>(const SeriesKey&) const = default;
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

  struct Followed {
    Leak leak;
    SeriesKey series;
    Rise rise;  // as it was first seen
    double since_x = 0;
    double first_span = 0;
    double slope = 0;
    std::optional<double> flat_since;
  };

  void note(const SeriesKey& key, double x, int64_t floor, int64_t error);
  void fill_unseen_lines(double x);
  double least_bytes(Domain domain) const;

  Place place_at(Window window, size_t index) const;
  std::vector<double> xs(Window window) const;
  std::vector<double> values(const Scales<float>& floors, Window window) const;
  std::vector<double> values(const SeriesKey& key, Window window) const;
  double gain(const Scales<float>& floors, Window window) const;
  Window window_since(double x) const;

  void examine(const SeriesKey& key, Window window, const Standard& standard);
  bool is_trustworthy(const SeriesKey& key, Window window, const Rise& rise) const;
  bool attribute(const SeriesKey& key, Window window, const Rise& rise, std::optional<LineId>& line) const;
  std::optional<LineId> fastest_new_line(Domain domain, Window window) const;
  bool has_own_leak(LineId line) const;
  void raise(const SeriesKey& key, std::optional<LineId> line, Window window, const Rise& rise);
  void follow(Followed& followed, double x);
  double recent_pace(const Followed& followed, double x) const;
  void measure(Followed& followed, Window window) const;

  std::optional<int64_t> least_bytes_;
  double ending_delay_;
  int next_number_;
  uint64_t count_ = 0;
  Place first_;
  Place latest_;
  Scales<Place> places_;
  Scales<float> input_;
  std::map<SeriesKey, Series> series_;
  std::map<Domain, int64_t> headroom_;
  std::vector<Followed> followed_;
};

}  // namespace memvigil
