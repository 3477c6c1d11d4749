#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "model/observation.h"

namespace memvigil {

// The most that was taken of one limit since the reading before.
struct Usage {
  Moment moment;
  int64_t steps_taken = 0;
  double limit = 0;
  double total = 0;     // by everyone
  double job = 0;       // by the job's processes
  double own = 0;       // by this process
  double promised = 0;  // what `own` can reach with no further request
  double input = 0;     // bytes read so far
  // Of the readings that this one stands for.
  double lowest_job = job;
  double lowest_own = own;

  void absorb(const Usage& later);
};

// A steady rise of the job's peaks. Slopes are per unit of the history's axis.
struct PeakRise {
  size_t scale = 0;
  size_t points = 0;
  Usage first;
  Usage last;
  double job_slope = 0;
  double slope = 0;  // the job's, or everyone's where those who share the limit grow along with it
  double late_slope = 0;
  double growth = 0;
  double job_growth = 0;
  double own_growth = 0;
  double longest_pause = 0;

  double own_share() const { return own_growth / job_growth; }
};

// Peaks at every time scale, in memory that grows with the logarithm of their number.
class PeakHistory {
 public:
  enum class Axis : uint8_t { kSteps, kSeconds };

  // With `follows_total`, others under the limit are taken for colleagues, whose steady growth goes on.
  PeakHistory(Axis axis, bool follows_total) : axis_(axis), follows_total_(follows_total) {}

  void add(Usage usage);
  void clear() { scales_.clear(); }
  const Usage& latest() const { return scales_.front().buckets.back(); }
  double position(const Usage& usage) const;

  // The largest that is still going on.
  std::optional<PeakRise> best_rise() const;
  // `patience` is in pauses as long as its longest so far.
  bool goes_on(const PeakRise& rise, double patience) const;
  // What the rise has added to the job's use since then, as far as the latest reading bears it out.
  double gain_since(const Usage& then, const PeakRise& rise) const;

  // What the job's peaks would come to now: those that recur, and the highest.
  struct Crest {
    double usual = 0;
    double highest = 0;
  };
  Crest crest(const PeakRise& rise) const;

  // What others take of the limit now. Its total and the job's part are read a moment apart, so one
  // reading can be off by all that a step allocates.
  double others(const PeakRise& rise) const;

 private:
  struct Scale {
    std::deque<Usage> buckets;
    uint64_t count = 0;
    std::optional<PeakRise> rise;
  };

  std::optional<PeakRise> find_rise(size_t scale) const;
  std::optional<PeakRise> rise_over(double Usage::*series, size_t scale, size_t points) const;

  Axis axis_;
  bool follows_total_;
  std::vector<Scale> scales_;
};

}  // namespace memvigil
