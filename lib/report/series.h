#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/history.h"

namespace memvigil {

// "host" of "host.resident".
std::string_view domain_of_series(std::string_view series);

// "host live", "host resident".
std::string describe_series(std::string_view series);

// At most `max_points` points, with every minimum and maximum kept.
History thinned(const History& history, size_t max_points);

// Without the fall after the last step, when a job that has done its work frees its memory.
History without_teardown(const History& history);

struct SeriesSummary {
  std::string name;
  double first = 0;
  double last = 0;
  double peak = 0;
  // The trend of the floor over the later half of the run, when there is enough of it.
  std::optional<double> bytes_per_step;
  std::optional<double> bytes_per_second;
  bool flat = false;  // the trend comes to less than 1% of the peak
};

// The series that ever held a byte: the host's first.
std::vector<SeriesSummary> summarise_series(const History& history);

// The floor in each of `count` equal stretches of the run's steps, or else of its time. Fewer for a short
// run.
std::vector<double> sample_series(const History& history, const std::string& series, size_t count);

}  // namespace memvigil
