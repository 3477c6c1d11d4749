#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "detect/floor_history.h"
#include "detect/leak.h"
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

// Finds and follows rising floors along one axis, steps or seconds.
class LeakSearch {
 public:
  using Standard = std::function<bool(const Candidate&)>;

  // A leak ends once its growth has been gone for `ending_delay` along the axis.
  LeakSearch(LeakMinimum minimum, double ending_delay, int first_number);

  void add(double x, const Observation& observation);
  // Looks at the scales that the last observation added to, or at all.
  void raise_leaks(const Standard& standard, bool all_scales);
  // Ends every leak and forgets the series.
  void restart();

  void list(std::vector<Leak>& leaks) const;

 private:
  using Window = FloorHistory::Window;

  struct Followed {
    Leak leak;
    SeriesKey series;
    Rise rise;  // as it was first seen
    double since_x = 0;
    double first_span = 0;
    double slope = 0;
    std::optional<FloorHistory::Place> flat_since;
  };

  std::vector<double> unexplained_floors(const SeriesKey& key, Window window) const;
  void examine(const SeriesKey& key, Window window, const Standard& standard);
  bool is_trustworthy(const SeriesKey& key, Window window, const Rise& rise) const;
  bool kernel_confirms(Domain domain, Window window, double growth) const;
  bool is_more_than_luck(Domain domain, Window window, double growth) const;
  bool attribute(const SeriesKey& key, Window window, const Rise& rise, std::optional<LineId>& line) const;
  std::optional<LineId> fastest_new_line(Domain domain, Window window) const;
  bool has_own_leak(LineId line) const;
  bool may_return(const Followed& ended, const SeriesKey& key, double span, const Rise& rise) const;
  void raise(const SeriesKey& key, std::optional<LineId> line, Window window, const Rise& rise);
  void follow(Followed& followed);
  double recent_pace(const Followed& followed) const;
  void measure(Followed& followed, Window window) const;

  FloorHistory history_;
  double ending_delay_;
  int next_number_;
  std::vector<Followed> followed_;
};

}  // namespace memvigil
