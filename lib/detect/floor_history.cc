#include "detect/floor_history.h"

#include <algorithm>

#include "base/units.h"

namespace memvigil {

std::optional<int64_t> FloorHistory::headroom(Domain domain) const {
  const auto found = headroom_.find(domain);
  return found == headroom_.end() ? std::nullopt : std::optional(found->second);
}

double FloorHistory::least_bytes(Domain domain) const {
  constexpr double kSmallest = 8 * kMiB;
  constexpr double kUsual = 64 * kMiB;
  if (minimum_.bytes) return static_cast<double>(*minimum_.bytes);
  const auto free = headroom(domain);
  if (!free) return kUsual;
  const double share = static_cast<double>(*free) * minimum_.share_of_headroom.value_or(0.02);
  return std::max(minimum_.share_of_headroom ? share : std::min(share, kUsual), kSmallest);
}

FloorHistory::Series& FloorHistory::note(const SeriesKey& key, int64_t floor, int64_t error) {
  Series& series = series_[key];
  series.latest = static_cast<double>(floor);
  series.error = static_cast<double>(error);
  series.floors.add(count_, static_cast<float>(floor));
  series.sawtooth.add(latest_.x - first_.x, series.latest, least_bytes(key.domain) / 4);
  return series;
}

// A line that was not listed is empty or small.
void FloorHistory::fill_unseen_lines(const std::function<bool(LineId)>& needed) {
  constexpr size_t kMaxSeries = 160;
  std::vector<std::pair<uint64_t, SeriesKey>> unseen;
  for (const auto& [key, series] : series_) {
    if (key.signal != Signal::kLine || series.last_seen == count_) continue;
    note(key, 0, 0);
    if (series_.size() > kMaxSeries && !needed(key.line)) unseen.emplace_back(series.last_seen, key);
  }
  std::ranges::sort(unseen);
  for (size_t index = 0; index < unseen.size() && series_.size() > kMaxSeries; ++index)
    series_.erase(unseen[index].second);
}

void FloorHistory::add(double x, const Observation& observation, const std::function<bool(LineId)>& needed) {
  latest_ = {x, observation.moment, observation.steps_taken};
  if (++count_ == 1) first_ = latest_;
  places_.add(count_, latest_);
  input_.add(count_, static_cast<float>(observation.kernel.read));
  for (const DomainLevel& level : observation.domains) {
    if (level.headroom) headroom_[level.domain] = *level.headroom;
    note({Signal::kDomain, level.domain}, level.floor, level.error);
    negated_errors_[level.domain].add(count_, -static_cast<float>(level.error));
    if (level.idle_floor) note({Signal::kIdle, level.domain}, *level.idle_floor, 0);
  }
  for (const LineLevel& level : observation.lines)
    note({Signal::kLine, level.domain, level.line}, level.floor, level.error).last_seen = count_;
  fill_unseen_lines(needed);
  note({Signal::kResident, Domain::host()}, observation.kernel.resident_floor, 0);
  note({Signal::kCopied, Domain::host()}, observation.kernel.copied, 0);
}

void FloorHistory::clear() {
  count_ = 0;
  series_.clear();
  negated_errors_.clear();
}

FloorHistory::Window FloorHistory::window_since(double x) const {
  Window window{0, std::min<size_t>(count_, kScaleBuckets)};
  while (count_ >> window.scale > kScaleBuckets && place_at(window, 0).x > x) {
    ++window.scale;
    window.size = std::min<size_t>(count_ >> window.scale, kScaleBuckets);
  }
  while (window.size > 2 && place_at(window, 1).x <= x) --window.size;
  return window;
}

FloorHistory::Place FloorHistory::place_at(Window window, size_t index) const {
  return places_.at(window.scale, first_bucket(window) + index);
}

std::vector<double> FloorHistory::xs(Window window) const {
  std::vector<double> x(window.size);
  for (size_t index = 0; index < window.size; ++index) x[index] = place_at(window, index).x;
  return x;
}

std::vector<double> FloorHistory::floors(const SeriesKey& key, Window window) const {
  const Scales<float>& floors = series_.at(key).floors;
  std::vector<double> y(window.size);
  for (size_t index = 0; index < window.size; ++index)
    y[index] = floors.at(window.scale, first_bucket(window) + index);
  return y;
}

double FloorHistory::gain(const Scales<float>& values, Window window) const {
  const uint64_t first = first_bucket(window);
  return values.at(window.scale, first + window.size - 1) - values.at(window.scale, first);
}

double FloorHistory::total_error(Domain domain, Window window) const {
  return std::max<double>(-negated_errors_.at(domain).at(window.scale, first_bucket(window)),
                          series_.at({Signal::kDomain, domain}).error);
}

}  // namespace memvigil
