#include "detect/leak_search.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/units.h"

namespace memvigil {
namespace {

constexpr size_t kMaxSeries = 160;
constexpr size_t kMaxLeaks = 64;       // followed at once
constexpr int kMaxNumbers = 500;       // in a whole run
constexpr double kStandardErrors = 5;  // so that the luck of sampling is never a leak

}  // namespace

LeakSearch::LeakSearch(std::optional<int64_t> least_bytes, double ending_delay, int first_number)
    : least_bytes_(least_bytes), ending_delay_(ending_delay), next_number_(first_number) {}

double LeakSearch::least_bytes(Domain domain) const {
  const auto headroom = headroom_.find(domain);
  const int64_t usual =
      headroom == headroom_.end() ? 64 * kMiB : std::clamp(headroom->second / 50, 8 * kMiB, 64 * kMiB);
  return static_cast<double>(least_bytes_.value_or(usual));
}

void LeakSearch::note(const SeriesKey& key, double x, int64_t floor, int64_t error) {
  Series& series = series_[key];
  series.latest = static_cast<double>(floor);
  series.error = static_cast<double>(error);
  series.floors.add(count_, static_cast<float>(floor));
  series.sawtooth.add(x - first_.x, series.latest, least_bytes(key.domain) / 4);
}

// A line that was not listed is empty or small. Those gone longest make room for new ones.
void LeakSearch::fill_unseen_lines(double x) {
  std::vector<std::pair<uint64_t, SeriesKey>> unseen;
  for (const auto& [key, series] : series_) {
    if (key.signal != Signal::kLine || series.last_seen == count_) continue;
    note(key, x, 0, 0);
    if (series_.size() > kMaxSeries && !has_own_leak(key.line)) unseen.emplace_back(series.last_seen, key);
  }
  std::ranges::sort(unseen);
  for (size_t index = 0; index < unseen.size() && series_.size() > kMaxSeries; ++index)
    series_.erase(unseen[index].second);
}

void LeakSearch::add(double x, const Observation& observation) {
  latest_ = {x, observation.moment, observation.steps_taken};
  if (++count_ == 1) first_ = latest_;
  places_.add(count_, latest_);
  input_.add(count_, static_cast<float>(observation.kernel.read));
  for (const DomainLevel& level : observation.domains) {
    if (level.headroom) headroom_[level.domain] = *level.headroom;
    note({Signal::kDomain, level.domain}, x, level.floor, level.error);
    if (level.idle_floor) note({Signal::kIdle, level.domain}, x, *level.idle_floor, 0);
  }
  for (const LineLevel& level : observation.lines) {
    const SeriesKey key{Signal::kLine, level.domain, level.line};
    note(key, x, level.floor, level.error);
    series_[key].last_seen = count_;
  }
  fill_unseen_lines(x);
  note({Signal::kResident, Domain::host()}, x, observation.kernel.resident_floor, 0);
  note({Signal::kCopied, Domain::host()}, x, observation.kernel.copied, 0);
  for (Followed& followed : followed_) {
    if (followed.leak.active) follow(followed, x);
  }
}

LeakSearch::Place LeakSearch::place_at(Window window, size_t index) const {
  return places_.at(window.scale, (count_ >> window.scale) - window.size + index);
}

std::vector<double> LeakSearch::xs(Window window) const {
  std::vector<double> x(window.size);
  for (size_t index = 0; index < window.size; ++index) x[index] = place_at(window, index).x;
  return x;
}

std::vector<double> LeakSearch::values(const Scales<float>& floors, Window window) const {
  std::vector<double> y(window.size);
  const uint64_t first = (count_ >> window.scale) - window.size;
  for (size_t index = 0; index < window.size; ++index) y[index] = floors.at(window.scale, first + index);
  return y;
}

std::vector<double> LeakSearch::values(const SeriesKey& key, Window window) const {
  std::vector<double> y = values(series_.at(key).floors, window);
  for (const Followed& followed : followed_) {
    const bool known = followed.leak.active && followed.series.signal == Signal::kLine;
    if (key.signal != Signal::kDomain || !known || followed.series.domain != key.domain) continue;
    std::ranges::transform(y, values(series_.at(followed.series).floors, window), y.begin(), std::minus());
  }
  return y;
}

double LeakSearch::gain(const Scales<float>& floors, Window window) const {
  const uint64_t end = count_ >> window.scale;
  return floors.at(window.scale, end - 1) - floors.at(window.scale, end - window.size);
}

// The finest window that reaches back to x.
LeakSearch::Window LeakSearch::window_since(double x) const {
  Window window{0, std::min<size_t>(count_, kScaleBuckets)};
  while (count_ >> window.scale > kScaleBuckets && place_at(window, 0).x > x) {
    ++window.scale;
    window.size = std::min<size_t>(count_ >> window.scale, kScaleBuckets);
  }
  while (window.size > 2 && place_at(window, 1).x <= x) --window.size;
  return window;
}

bool LeakSearch::has_own_leak(LineId line) const {
  return std::ranges::any_of(followed_, [&](const Followed& followed) {
    return followed.leak.active && followed.series.signal == Signal::kLine && followed.series.line == line;
  });
}

void LeakSearch::raise_leaks(const Standard& standard, bool all_scales) {
  const size_t coarsest = all_scales ? 63 : std::countr_zero(count_);
  // Lines sort first, so a domain is judged on what they leave unexplained. Long windows measure best.
  for (const auto& [key, series] : series_) {
    if (series.latest < least_bytes(key.domain) / 2) continue;
    for (size_t scale = std::min<size_t>(coarsest + 1, std::bit_width(count_)); scale-- > 0;) {
      const size_t longest = std::min<size_t>(count_ >> scale, kScaleBuckets);
      for (size_t size = longest; size >= (scale == 0 ? 8 : 16); size -= 4)
        examine(key, {scale, size}, standard);
    }
  }
}

void LeakSearch::examine(const SeriesKey& key, Window window, const Standard& standard) {
  const Series& series = series_.at(key);
  const double least = least_bytes(key.domain);
  if (gain(series.floors, window) < least / 2) return;
  const auto is_followed = [&](const Followed& followed) {
    return followed.leak.active && followed.series == key;
  };
  if (std::ranges::any_of(followed_, is_followed)) return;

  const std::vector<double> x = xs(window);
  const auto rise = steady_rise(x, values(key, window));
  if (!rise || !is_trustworthy(key, window, *rise)) return;
  const auto headroom = headroom_.find(key.domain);
  const Candidate candidate{
      .signal = key.signal,
      .bytes = rise->growth,
      .span = latest_.x - x.front(),
      .seconds = latest_.moment.seconds - place_at(window, 0).moment.seconds,
      .late_pace = rise->late_pace,
      .share_of_run = (latest_.x - x.front()) / (latest_.x - first_.x),
      .share_of_headroom = headroom == headroom_.end()
                               ? 0
                               : rise->growth / (rise->growth + static_cast<double>(headroom->second)),
      .input_bytes = gain(input_, window),
      .least_bytes = least};
  std::optional<LineId> line;
  if (standard(candidate) && attribute(key, window, *rise, line)) raise(key, line, window, *rise);
}

bool LeakSearch::is_trustworthy(const SeriesKey& key, Window window, const Rise& rise) const {
  const Series& series = series_.at(key);
  const double first_x = place_at(window, 0).x - first_.x;
  const double last_x = place_at(window, window.size - 1).x - first_.x;
  if (rise.growth < kStandardErrors * series.error || series.latest < rise.start + rise.growth / 2 ||
      series.sawtooth.explains(rise, first_x, last_x)) {
    return false;
  }
  if (key.signal == Signal::kLine || key.signal == Signal::kCopied) return true;
  // In a total, unrelated things can add up to a steady rise, and the kernel's count wanders besides.
  if (key.signal == Signal::kResident && !drifts_up(values(key, window))) return false;
  return std::ranges::none_of(series_, [&](const auto& other) {
    return other.first.signal == Signal::kLine && other.first.domain == key.domain &&
           other.second.sawtooth.may_distort(rise, first_x, last_x) &&
           gain(other.second.floors, window) >= rise.growth / 8;
  });
}

// Decides whether a rise is news, and which line it belongs to.
bool LeakSearch::attribute(const SeriesKey& key, Window window, const Rise& rise,
                           std::optional<LineId>& line) const {
  if (key.signal == Signal::kCopied) return true;
  const Scales<float>& total = series_.at({Signal::kDomain, key.domain}).floors;
  const double total_slope = median_slope(xs(window), values(total, window));
  // Leaked tensors strand cache around them, and freed ones only move there.
  if (key.signal == Signal::kIdle) return std::abs(total_slope) < rise.slope / 2;
  if (key.signal == Signal::kLine) {
    line = key.line;
    // Otherwise memory only moves, as when one dataset is turned into another.
    return total_slope >= rise.slope / 3;
  }
  double known_slope = 0;
  for (const Followed& followed : followed_) {
    if (followed.leak.active && followed.leak.line && followed.leak.domain == key.domain)
      known_slope += followed.slope;
  }
  // The allocator's overhead and the error in a known leak's rate are not a second leak.
  if (known_slope >= (key.signal == Signal::kDomain ? 2 * rise.slope : rise.slope / 4)) return false;
  // Live bytes that grow in leaps, as a vector's do, rise steadily only in the kernel's count.
  // A leap at the very start explains nothing: that is the end of an import, or of loading.
  if (key.signal != Signal::kDomain) window.size -= window.size / 4;
  const bool explained = key.signal == Signal::kDomain || gain(total, window) >= rise.growth / 4;
  if (explained) line = fastest_new_line(key.domain, window);
  return line || !explained || key.signal == Signal::kDomain;
}

std::optional<LineId> LeakSearch::fastest_new_line(Domain domain, Window window) const {
  std::optional<LineId> fastest;
  double most = 0;
  for (const auto& [key, series] : series_) {
    if (key.signal != Signal::kLine || key.domain != domain || has_own_leak(key.line)) continue;
    if (const double gained = gain(series.floors, window); gained > most) {
      most = gained;
      fastest = key.line;
    }
  }
  return fastest;
}

void LeakSearch::raise(const SeriesKey& key, std::optional<LineId> line, Window window, const Rise& rise) {
  const Place since = place_at(window, 0);
  const double span = latest_.x - since.x;
  auto followed = std::ranges::find_if(
      followed_, [&](const Followed& old) { return old.leak.line == line && (line || old.series == key); });
  if (followed == followed_.end()) {
    if (followed_.size() == kMaxLeaks) {
      const auto ended =
          std::ranges::find_if(followed_, [](const Followed& old) { return !old.leak.active; });
      if (ended == followed_.end() || next_number_ % kMaxNumbers == 0) return;
      followed_.erase(ended);
      followed = followed_.end();
    }
    followed = followed_.insert(
        followed, {{.number = next_number_++, .domain = key.domain, .line = line, .raised = latest_.moment}});
  } else if (followed->leak.active) {
    if (key.signal >= followed->series.signal) return;  // only a closer signal takes a leak over
  } else if (span < 2 * followed->first_span || latest_.x - followed->flat_since.value_or(0) < span / 2) {
    return;  // so that it cannot flap, it needs twice the evidence, and mostly new
  }
  followed->leak.signal = key.signal;
  followed->leak.active = true;
  followed->leak.since = since.moment;
  followed->leak.bytes = 0;
  *followed = {followed->leak, key, rise, since.x, span, rise.slope};
  measure(*followed, window);
}

void LeakSearch::measure(Followed& followed, Window window) const {
  const std::vector<double> y = values(followed.series, window);
  const double slope = median_slope(xs(window), y);
  const Place first = place_at(window, 0);
  const Place last = place_at(window, window.size - 1);
  if (slope <= 0) return;
  followed.slope = slope;
  const double bytes = slope * (last.x - first.x);
  Leak& leak = followed.leak;
  leak.until = latest_.moment;
  const double grown = std::min(series_.at(followed.series).latest - followed.rise.start,
                                slope * (latest_.x - followed.since_x));
  leak.bytes = std::max(leak.bytes, static_cast<int64_t>(grown));
  leak.bytes_per_second = bytes / std::max(last.moment.seconds - first.moment.seconds, 1e-9);
  if (last.steps > first.steps) leak.bytes_per_step = bytes / static_cast<double>(last.steps - first.steps);
}

// How much the floor rose between the last two stretches, as a share of what the leak's rate predicts.
double LeakSearch::recent_pace(const Followed& followed, double x) const {
  const Rise& rise = followed.rise;
  const double stretch =
      std::max({followed.first_span / 8, 1.5 * rise.longest_pause, (x - followed.since_x) / 16,
                2 * series_.at(followed.series).error / rise.slope});
  const Window window = window_since(x - 2 * stretch);
  const std::vector<double> y = values(followed.series, window);
  const auto middle = y.begin() + std::ssize(y) / 2;
  const double expected = rise.slope * (place_at(window, y.size() / 2).x - place_at(window, 0).x);
  return (*std::min_element(middle, y.end()) - *std::min_element(y.begin(), middle)) / expected;
}

void LeakSearch::follow(Followed& followed, double x) {
  const double pace = recent_pace(followed, x);
  if (pace >= 0.25) {
    followed.flat_since.reset();
    if (pace >= 0.5) measure(followed, window_since(followed.since_x));
    return;
  }
  if (!followed.flat_since) followed.flat_since = x;
  if (x - *followed.flat_since >= ending_delay_) followed.leak.active = false;
}

void LeakSearch::restart() {
  if (count_ == 0) return;
  count_ = 0;
  series_.clear();
  for (Followed& followed : followed_) followed.leak.active = false;
}

void LeakSearch::list(std::vector<Leak>& leaks) const {
  for (const Followed& followed : followed_) leaks.push_back(followed.leak);
}

}  // namespace memvigil
