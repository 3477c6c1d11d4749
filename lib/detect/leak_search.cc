#include "detect/leak_search.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace memvigil {
namespace {

constexpr size_t kMaxLeaks = 64;       // followed at once
constexpr int kMaxNumbers = 500;       // in a whole run
constexpr double kStandardErrors = 5;  // so that the luck of sampling is never a leak
constexpr double kConfirmedErrors = 3;
constexpr double kKernelLag = 0.5;

}  // namespace

LeakSearch::LeakSearch(LeakMinimum minimum, double ending_delay, int first_number)
    : history_(minimum), ending_delay_(ending_delay), next_number_(first_number) {}

void LeakSearch::add(double x, const Observation& observation) {
  history_.add(x, observation, [this](LineId line) { return has_own_leak(line); });
  for (Followed& followed : followed_) {
    if (followed.leak.active) follow(followed);
  }
}

// A domain's floors are given less those of its lines that are known to leak.
std::vector<double> LeakSearch::unexplained_floors(const SeriesKey& key, Window window) const {
  std::vector<double> y = history_.floors(key, window);
  for (const Followed& followed : followed_) {
    const bool known = followed.leak.active && followed.series.signal == Signal::kLine;
    if (key.signal != Signal::kDomain || !known || followed.series.domain != key.domain) continue;
    std::ranges::transform(y, history_.floors(followed.series, window), y.begin(), std::minus());
  }
  return y;
}

bool LeakSearch::has_own_leak(LineId line) const {
  return std::ranges::any_of(followed_, [&](const Followed& followed) {
    return followed.leak.active && followed.series.signal == Signal::kLine && followed.series.line == line;
  });
}

void LeakSearch::raise_leaks(const Standard& standard, bool all_scales) {
  const size_t coarsest = all_scales ? 63 : std::countr_zero(history_.count());
  // Lines sort first, so a domain is judged on what they leave unexplained. Long windows measure best.
  for (const auto& [key, series] : history_.series()) {
    if (series.latest < history_.least_bytes(key.domain) / 2) continue;
    for (size_t scale = std::min<size_t>(coarsest + 1, std::bit_width(history_.count())); scale-- > 0;) {
      const size_t longest = std::min<size_t>(history_.count() >> scale, kScaleBuckets);
      for (size_t size = longest; size >= (scale == 0 ? 8 : 16); size -= 4)
        examine(key, {scale, size}, standard);
    }
  }
}

void LeakSearch::examine(const SeriesKey& key, Window window, const Standard& standard) {
  const auto& series = history_.series().at(key);
  const double least = history_.least_bytes(key.domain);
  if (history_.gain(series.floors, window) < least / 2) return;
  const auto is_followed = [&](const Followed& followed) {
    return followed.leak.active && followed.series == key;
  };
  if (std::ranges::any_of(followed_, is_followed)) return;

  const std::vector<double> x = history_.xs(window);
  const auto rise = steady_rise(x, unexplained_floors(key, window));
  if (!rise || !is_trustworthy(key, window, *rise)) return;
  const auto headroom = history_.headroom(key.domain);
  const Candidate candidate{
      .signal = key.signal,
      .bytes = rise->growth,
      .span = history_.latest().x - x.front(),
      .seconds = history_.latest().moment.seconds - history_.place_at(window, 0).moment.seconds,
      .late_pace = rise->late_pace,
      .share_of_run = (history_.latest().x - x.front()) / (history_.latest().x - history_.first().x),
      .share_of_headroom = headroom ? rise->growth / (rise->growth + static_cast<double>(*headroom)) : 0,
      .input_bytes = history_.input_bytes(window),
      .least_bytes = least};
  std::optional<LineId> line;
  if (standard(candidate) && attribute(key, window, *rise, line)) raise(key, line, window, *rise);
}

bool LeakSearch::is_trustworthy(const SeriesKey& key, Window window, const Rise& rise) const {
  const auto& series = history_.series().at(key);
  const double first_x = history_.place_at(window, 0).x - history_.first().x;
  const double last_x = history_.place_at(window, window.size - 1).x - history_.first().x;
  // Much of the error may lie in old samples, which do not move.
  const double errors =
      kernel_confirms(key.domain, window, 2 * rise.growth) ? kConfirmedErrors : kStandardErrors;
  if (rise.growth < errors * series.error || series.latest < rise.start + rise.growth / 2 ||
      series.sawtooth.explains(rise, first_x, last_x)) {
    return false;
  }
  if (key.signal == Signal::kLine || key.signal == Signal::kCopied) return true;
  // In a total, unrelated things can add up to a steady rise, and the kernel's count wanders besides.
  if (key.signal == Signal::kDomain && !is_more_than_luck(key.domain, window, rise.growth)) return false;
  if (key.signal == Signal::kResident && !drifts_up(unexplained_floors(key, window))) return false;
  return std::ranges::none_of(history_.series(), [&](const auto& other) {
    return other.first.signal == Signal::kLine && other.first.domain == key.domain &&
           other.second.sawtooth.may_distort(rise, first_x, last_x) &&
           history_.gain(other.second.floors, window) >= rise.growth / 8;
  });
}

// In both halves of the window, so that one jump or a late reading will not do.
bool LeakSearch::kernel_confirms(Domain domain, Window window, double growth) const {
  const std::vector<double> resident = history_.floors({Signal::kResident, Domain::host()}, window);
  const double halfway = resident[resident.size() / 2];
  return domain == Domain::host() &&
         std::min(halfway - resident.front(), resident.back() - halfway) >= growth / 8;
}

// When coarsely sampled blocks give way to others, the estimate of the total drifts, steadily, by the error
// that they had. So a gain in the total must exceed that error, or show in the kernel's count as well.
bool LeakSearch::is_more_than_luck(Domain domain, Window window, double growth) const {
  return growth >= kStandardErrors * history_.total_error(domain, window) ||
         kernel_confirms(domain, window, growth);
}

// Decides whether a rise is news, and which line it belongs to.
bool LeakSearch::attribute(const SeriesKey& key, Window window, const Rise& rise,
                           std::optional<LineId>& line) const {
  if (key.signal == Signal::kCopied) return true;
  const SeriesKey total{Signal::kDomain, key.domain};
  const double total_slope = median_slope(history_.xs(window), history_.floors(total, window));
  // Leaked tensors strand cache around them, and freed ones only move there.
  if (key.signal == Signal::kIdle) return std::abs(total_slope) < rise.slope / 2;
  if (key.signal == Signal::kLine) {
    line = key.line;
    // Otherwise memory only moves, as when one dataset is turned into another.
    return total_slope >= rise.slope / 3 &&
           is_more_than_luck(key.domain, window, rise.growth * std::min(total_slope / rise.slope, 1.0));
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
  const bool explained = key.signal == Signal::kDomain || history_.gain(total, window) >= rise.growth / 4;
  // With a leak already known, any other in live bytes is best measured there, without the overhead.
  if (explained && key.signal != Signal::kDomain && known_slope > 0) return false;
  if (explained) line = fastest_new_line(key.domain, window);
  return line || !explained || key.signal == Signal::kDomain;
}

std::optional<LineId> LeakSearch::fastest_new_line(Domain domain, Window window) const {
  std::optional<LineId> fastest;
  double most = 0;
  for (const auto& [key, series] : history_.series()) {
    if (key.signal != Signal::kLine || key.domain != domain || has_own_leak(key.line)) continue;
    if (const double gained = history_.gain(series.floors, window); gained > most) {
      most = gained;
      fastest = key.line;
    }
  }
  return fastest;
}

bool LeakSearch::may_return(const Followed& ended, const SeriesKey& key, double span,
                            const Rise& rise) const {
  // So that it cannot flap, it needs twice the evidence, and mostly new.
  const double since_end = history_.latest().x - ended.flat_since.value_or(FloorHistory::Place()).x;
  if (span < 2 * ended.first_span || since_end < span / 2) return false;
  // A much slower rise may be the tail of a cache that fills ever more slowly.
  return rise.slope >= ended.rise.slope / 2 ||
         (rise.late_pace >= kUnslowedPace &&
          rise.growth >= 2 * kStandardErrors * history_.series().at(key).error);
}

void LeakSearch::raise(const SeriesKey& key, std::optional<LineId> line, Window window, const Rise& rise) {
  const auto since = history_.place_at(window, 0);
  const double span = history_.latest().x - since.x;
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
        followed,
        {{.number = next_number_++, .domain = key.domain, .line = line, .raised = history_.latest().moment}});
  } else if (followed->leak.active) {
    if (key.signal >= followed->series.signal) return;  // only a closer signal takes a leak over
  } else if (!may_return(*followed, key, span, rise)) {
    return;
  }
  followed->leak.signal = key.signal;
  followed->leak.active = true;
  followed->leak.since = since.moment;
  followed->leak.bytes = 0;
  *followed = {followed->leak, key, rise, since.x, span, rise.slope};
  measure(*followed, window);
}

void LeakSearch::measure(Followed& followed, Window window) const {
  const std::vector<double> y = unexplained_floors(followed.series, window);
  const double slope = median_slope(history_.xs(window), y);
  const auto first = history_.place_at(window, 0);
  const auto last = history_.place_at(window, window.size - 1);
  if (slope <= 0) return;
  followed.slope = slope;
  const double bytes = slope * (last.x - first.x);
  Leak& leak = followed.leak;
  leak.until = history_.latest().moment;
  const double grown = std::min(history_.series().at(followed.series).latest - followed.rise.start,
                                slope * (history_.latest().x - followed.since_x));
  leak.bytes = std::max(leak.bytes, static_cast<int64_t>(grown));
  leak.bytes_per_second = bytes / std::max(last.moment.seconds - first.moment.seconds, 1e-9);
  if (last.steps > first.steps) leak.bytes_per_step = bytes / static_cast<double>(last.steps - first.steps);
}

// How much the floor rose between the last two stretches, as a share of what the leak's rate predicts.
double LeakSearch::recent_pace(const Followed& followed) const {
  const double x = history_.latest().x;
  const Rise& rise = followed.rise;
  const double stretch =
      std::max({followed.first_span / 8, 1.5 * rise.longest_pause, (x - followed.since_x) / 16,
                2 * history_.series().at(followed.series).error / rise.slope});
  const Window window = history_.window_since(x - 2 * stretch);
  const std::vector<double> y = unexplained_floors(followed.series, window);
  const auto middle = y.begin() + std::ssize(y) / 2;
  const double expected =
      rise.slope * (history_.place_at(window, y.size() / 2).x - history_.place_at(window, 0).x);
  return (*std::min_element(middle, y.end()) - *std::min_element(y.begin(), middle)) / expected;
}

void LeakSearch::follow(Followed& followed) {
  const double pace = recent_pace(followed);
  if (pace >= 0.25) {
    followed.flat_since.reset();
    if (pace >= 0.5) measure(followed, history_.window_since(followed.since_x));
    return;
  }
  const auto& now = history_.latest();
  if (!followed.flat_since) followed.flat_since = now;
  // The kernel's figures are read by the clock, so over a few quick steps they stand still.
  const bool may_be_stale =
      (followed.series.signal == Signal::kResident || followed.series.signal == Signal::kCopied) &&
      now.moment.seconds - followed.flat_since->moment.seconds < kKernelLag;
  if (now.x - followed.flat_since->x >= ending_delay_ && !may_be_stale) followed.leak.active = false;
}

void LeakSearch::restart() {
  history_.clear();
  for (Followed& followed : followed_) followed.leak.active = false;
}

void LeakSearch::list(std::vector<Leak>& leaks) const {
  for (const Followed& followed : followed_) leaks.push_back(followed.leak);
}

}  // namespace memvigil
