#include "model/history.h"

#include <algorithm>

namespace memvigil {

void HistoryPoint::absorb(const HistoryPoint& later) {
  step = later.step;
  seconds = later.seconds;
  if (phase.empty()) phase = later.phase;
  for (const auto& [name, range] : later.series) {
    Range& kept = series.try_emplace(name, range).first->second;
    kept = {std::min(kept.low, range.low), std::max(kept.high, range.high)};
  }
}

void History::add(HistoryPoint point) {
  points_.push_back(std::move(point));
  if (points_.size() > kMaxPoints) thin();
}

// Merges the older points into equal stretches of time. The newest keep their detail for a post-mortem.
void History::thin() {
  constexpr size_t kRecent = kMaxPoints / 8;
  constexpr double kStretches = kMaxPoints / 2.0;
  const size_t old_count = points_.size() - kRecent;
  const double start = points_.front().seconds;
  const double width = std::max(points_[old_count - 1].seconds - start, 1e-9) / kStretches;
  const auto stretch_of = [&](const HistoryPoint& point) {
    return static_cast<int>(std::clamp((point.seconds - start) / width, 0.0, kStretches));
  };
  size_t last = 0;
  for (size_t index = 1; index < points_.size(); ++index) {
    if (index < old_count && last > 0 && stretch_of(points_[index]) <= stretch_of(points_[last])) {
      points_[last].absorb(points_[index]);
    } else if (++last != index) {
      points_[last] = std::move(points_[index]);
    }
  }
  points_.resize(last + 1);
}

}  // namespace memvigil
