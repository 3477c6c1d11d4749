#include "detect/peak_history.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/units.h"
#include "detect/trend.h"

namespace memvigil {
namespace {

constexpr size_t kPeakBuckets = 32;
constexpr size_t kFewestPeaks = 5;
constexpr size_t kFewestNoisyPeaks = 12;
constexpr double kSmallestPeakRise = 2 * kMiB;

// Too few points to outvote noise must each keep the pace.
std::optional<Rise> even_rise(std::span<const double> x, std::span<const double> y) {
  const double growth = y.back() - y.front();
  const double slope = growth / (x.back() - x.front());
  for (size_t index = 1; index < x.size(); ++index) {
    const double pace = (y[index] - y[index - 1]) / (x[index] - x[index - 1]);
    if (!(pace > 0.7 * slope && pace < 1.4 * slope)) return std::nullopt;
  }
  return Rise{y.front(), growth, slope};
}

// Between one gain and the next. Flat ends do not count: they are the time before and after the rise.
double longest_inner_pause(std::span<const double> x, std::span<const double> y) {
  const double least_gain = (y.back() - y.front()) / static_cast<double>(4 * y.size());
  double longest = (x.back() - x.front()) / kPeakBuckets;
  std::optional<double> next_gain;
  double level = y.back();
  for (size_t index = y.size() - 1; index-- > 0;) {
    if (y[index] > level - least_gain) continue;
    level = y[index];
    if (next_gain > x[index + 1]) longest = std::max(longest, *next_gain - x[index]);
    next_gain = x[index];
  }
  return longest;
}

std::optional<Rise> rise_of_peaks(std::span<const double> x, std::span<const double> y) {
  return x.size() < kFewestNoisyPeaks ? even_rise(x, y) : steady_rise(x, y);
}

// Ranks that were launched apart share a cgroup, and no process tree. A total that rises only a little faster
// than the job's use may be noise, unless the difference rises steadily too.
std::optional<Rise> rise_with_colleagues(std::span<const double> x, std::span<const double> job,
                                         std::span<const double> total, double job_slope) {
  constexpr double kMostColleagues = 16;
  constexpr double kClearlyFaster = 1.5;
  const auto of_all = rise_of_peaks(x, total);
  if (!of_all || of_all->slope <= job_slope || of_all->slope >= kMostColleagues * job_slope)
    return std::nullopt;
  if (of_all->slope >= kClearlyFaster * job_slope) return of_all;
  std::vector<double> theirs(x.size());
  std::ranges::transform(total, job, theirs.begin(), std::minus());
  return rise_of_peaks(x, theirs) ? of_all : std::nullopt;
}

}  // namespace

void Usage::absorb(const Usage& later) {
  const Usage earlier = *this;
  *this = later;
  for (const auto level : {&Usage::total, &Usage::job, &Usage::own, &Usage::promised})
    this->*level = std::max(earlier.*level, later.*level);
  lowest_job = std::min(earlier.lowest_job, later.lowest_job);
  lowest_own = std::min(earlier.lowest_own, later.lowest_own);
}

double PeakHistory::position(const Usage& usage) const {
  return axis_ == Axis::kSteps ? static_cast<double>(usage.steps_taken) : usage.moment.seconds;
}

void PeakHistory::add(Usage usage) {
  for (size_t index = 0;; ++index) {
    if (index == scales_.size()) scales_.emplace_back();
    Scale& scale = scales_[index];
    if (scale.buckets.size() == kPeakBuckets) scale.buckets.pop_front();
    scale.buckets.push_back(usage);
    scale.rise = find_rise(index);
    if (++scale.count % 2 != 0) return;
    usage = scale.buckets.end()[-2];
    usage.absorb(scale.buckets.back());
  }
}

std::optional<PeakRise> PeakHistory::find_rise(size_t scale) const {
  const size_t fewest = scale == 0 ? kFewestPeaks : kPeakBuckets / 2;
  for (size_t points = scales_[scale].buckets.size(); points >= fewest; points -= 1 + points / 14) {
    if (auto rise = rise_over(&Usage::job, scale, points)) return rise;
    // Rare high peaks, such as an evaluation's, hide the rise of the common ones that they stand on.
    if (auto rise = scale > 0 ? rise_over(&Usage::lowest_job, scale, points) : std::nullopt) return rise;
  }
  return std::nullopt;
}

std::optional<PeakRise> PeakHistory::rise_over(double Usage::*series, size_t scale, size_t points) const {
  const std::deque<Usage>& buckets = scales_[scale].buckets;
  const auto first = buckets.end() - static_cast<ptrdiff_t>(points);
  const double job_growth = buckets.back().*series - (*first).*series;
  if (job_growth < kSmallestPeakRise) return std::nullopt;
  // Noise, too, lines up now and then, but reaches no new height.
  const auto overshadows = [&](const Usage& earlier) {
    return earlier.job > buckets.back().job - job_growth / 2;
  };
  if (points < kFewestNoisyPeaks && std::any_of(buckets.begin(), first, overshadows)) return std::nullopt;
  std::vector<double> x;
  std::vector<double> job;
  std::vector<double> total;
  for (auto bucket = first; bucket != buckets.end(); ++bucket) {
    x.push_back(position(*bucket));
    job.push_back((*bucket).*series);
    total.push_back(bucket->total - bucket->job + job.back());
  }
  const auto of_job = rise_of_peaks(x, job);
  if (!of_job || of_job->growth < kSmallestPeakRise) return std::nullopt;

  const auto shared = follows_total_ ? rise_with_colleagues(x, job, total, of_job->slope) : std::nullopt;
  const Rise rise = shared.value_or(*of_job);
  const double late_slope =
      median_slope(std::span(x).subspan(points / 2), std::span(shared ? total : job).subspan(points / 2));
  const auto own = series == &Usage::job ? &Usage::own : &Usage::lowest_own;
  return PeakRise{.scale = scale,
                  .points = points,
                  .first = *first,
                  .last = buckets.back(),
                  .job_slope = of_job->slope,
                  .slope = rise.slope,
                  .late_slope = std::clamp(late_slope, rise.slope / 2, rise.slope * 3),
                  .growth = rise.growth,
                  .job_growth = job_growth,
                  .own_growth = buckets.back().*own - (*first).*own,
                  .longest_pause = longest_inner_pause(x, job)};
}

std::optional<PeakRise> PeakHistory::best_rise() const {
  std::optional<PeakRise> best;
  for (const Scale& scale : scales_) {
    if (scale.rise && (!best || scale.rise->growth > best->growth) && goes_on(*scale.rise, 1))
      best = scale.rise;
  }
  return best;
}

// Compares the last two stretches, at the finest scale that reaches back so far.
bool PeakHistory::goes_on(const PeakRise& rise, double patience) const {
  const std::deque<Usage>& readings = scales_.front().buckets;
  const double stretch =
      patience * std::max(rise.longest_pause, position(latest()) - position(readings.end()[-2]));
  size_t scale = 0;
  while (scale < rise.scale && position(latest()) - position(scales_[scale].buckets.front()) < 2 * stretch)
    ++scale;
  const std::deque<Usage>& buckets = scales_[scale].buckets;
  auto bucket = buckets.rbegin();
  const auto next_stretch = [&] {
    Usage merged = *bucket++;
    for (const double end = position(merged);
         buckets.rend() - bucket > 1 && end - position(*bucket) < stretch;)
      merged.absorb(*bucket++);
    return merged;
  };
  const Usage later = next_stretch();
  const Usage earlier = next_stretch();
  // Either will do, so that neither a spike nor a dip decides.
  return std::max(later.job - earlier.job, later.lowest_job - earlier.lowest_job) >
         rise.job_slope * stretch / 4;
}

double PeakHistory::gain_since(const Usage& then, const PeakRise& rise) const {
  return std::clamp(latest().job - then.lowest_job, 0.0,
                    rise.job_slope * (position(latest()) - position(then)));
}

PeakHistory::Crest PeakHistory::crest(const PeakRise& rise) const {
  const std::deque<Usage>& buckets = scales_[rise.scale].buckets;
  std::vector<double> projected;
  // The rise may have begun a little after its first point.
  for (auto bucket = buckets.end() - static_cast<ptrdiff_t>(rise.points * 3 / 4); bucket != buckets.end();
       ++bucket)
    projected.push_back(bucket->job + gain_since(*bucket, rise));
  std::ranges::partial_sort(projected, projected.begin() + 2, std::greater());
  const double held = std::min(latest().job, scales_.front().buckets.end()[-2].job);
  return {std::max(projected[1], held), std::max(projected[0], latest().job)};
}

double PeakHistory::others(const PeakRise& rise) const {
  constexpr ptrdiff_t kVoters = 15;
  const std::deque<Usage>& readings = scales_.front().buckets;
  std::vector<double> taken;
  for (auto reading = readings.end() - std::min(kVoters, std::ssize(readings)); reading != readings.end();
       ++reading) {
    const double since = position(latest()) - position(*reading);
    taken.push_back(reading->total - reading->job + (rise.slope - rise.job_slope) * since);
  }
  // Below the median, since each stands for the highest of several.
  std::ranges::nth_element(taken, taken.begin() + std::ssize(taken) / 3);
  return taken[taken.size() / 3];
}

}  // namespace memvigil
