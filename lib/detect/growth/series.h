#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/options.h"
#include "detect/growth/fit.h"
#include "detect/growth/history.h"
#include "detect/leak.h"

namespace memvigil::growth {

struct SeriesId {
  SeriesKind kind;
  Domain domain;
  LineId line = 0;
  auto operator<=>(const SeriesId&) const = default;
};

struct Reading {
  SeriesId id;
  Unit unit = Unit::kBytes;
  std::optional<SeriesId> parent;  // the series that it is a part of
  double floor = 0;
  double error = 0;  // the standard error that sampling adds
  std::optional<double> headroom;
};

// When readings were taken. A bucket keeps its first, which is where a rising floor is lowest.
struct Timestamp {
  double x = 0;  // along the axis
  Moment moment;
  int64_t steps = 0;
  int64_t input = 0;  // bytes read so far
  void absorb(const Timestamp& /*later*/) {}
};

struct Floor {
  float level = 0;
  float error = 0;
  void absorb(Floor later) { *this = {std::min(level, later.level), std::max(error, later.error)}; }
};

struct Series {
  explicit Series(uint64_t readings_before) : floors(readings_before) {}

  History<Floor> floors;
  Reading latest;
  Sawtooth sawtooth;
  double least = 0;  // the size from which its growth counts
  uint64_t last_seen = 0;
  std::optional<double> leak_slope;  // while a leak is followed in it
  double scale = 1;                  // by which a sampled line's growth is fitted to its exact total

  std::vector<double> values(Window window) const { return floors.values(window, &Floor::level); }
  double gain(Window window) const { return floors.back(window).level - floors.front(window).level; }
  bool is_part_of(const Series& other) const { return latest.parent == other.latest.id; }
};

// The floors of every series along one axis.
class SeriesTree {
 public:
  explicit SeriesTree(LeakMinimum minimum) : minimum_(minimum) {}

  // A series with no reading is empty, or too small to list.
  void add(const Timestamp& time, std::span<const Reading> readings);
  void clear() { *this = SeriesTree(minimum_); }

  const History<Timestamp>& times() const { return times_; }
  std::vector<double> xs(Window window) const { return times_.values(window, &Timestamp::x); }
  double first_x() const { return first_x_; }
  // Parts come before what they are part of.
  const std::map<SeriesId, Series>& all() const { return series_; }
  Series& at(const SeriesId& id) { return series_.at(id); }
  const Series* find(const std::optional<SeriesId>& id) const;

  // A domain's floors are given less those of its lines that are known to leak.
  std::vector<double> unexplained(const Series& series, Window window) const;

  // A device's total is exact, and its lines are sampled. This makes their growth add up to the total's.
  double scale_to_total(const Series& line, Window window) const;

 private:
  LeakMinimum minimum_;
  History<Timestamp> times_;
  double first_x_ = 0;
  std::map<SeriesId, Series> series_;
};

}  // namespace memvigil::growth
