#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace memvigil {

struct Range {
  int64_t low = 0;
  int64_t high = 0;

  bool operator==(const Range&) const = default;
};

// The lowest and highest bytes of each series, from the point before up to this step and time.
// A series is a domain's live bytes ("host", "device:0") or another view of it ("host.resident").
struct HistoryPoint {
  int64_t step = 0;
  double seconds = 0;
  std::string phase;  // a phase that ran in this stretch
  std::map<std::string, Range> series;

  void absorb(const HistoryPoint& later);
  bool operator==(const HistoryPoint&) const = default;
};

// A whole run in a bounded number of points. Thinning keeps every minimum and maximum.
class History {
 public:
  static constexpr size_t kMaxPoints = 512;

  void add(HistoryPoint point);
  const std::vector<HistoryPoint>& points() const { return points_; }

 private:
  void thin();

  std::vector<HistoryPoint> points_;
};

}  // namespace memvigil
