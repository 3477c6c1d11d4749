#include "detect/leak_detector.h"

#include <algorithm>

namespace memvigil {
namespace {

constexpr double kStepsToEnd = 2;
constexpr double kSecondsToEnd = 1.5;  // so that freeing everything on the way out ends no leak
constexpr int kFirstTimeLeak = 1001;

bool is_large_enough(const Candidate& candidate) {
  // Every worker copies its own share of pages.
  return candidate.bytes >= candidate.least_bytes / (candidate.signal == Signal::kCopied ? 2 : 1);
}

bool matters_in_steps(const Candidate& candidate) {
  if (!is_large_enough(candidate)) return false;
  if (candidate.span >= 64) return true;
  // Slow steps or a fast leak cannot wait that long. But warm-up is as short, so no slowing is allowed.
  const bool cannot_wait =
      (candidate.span >= 24 && candidate.seconds >= 60) || candidate.share_of_headroom >= 0.05;
  return cannot_wait && candidate.late_pace >= kUnslowedPace;
}

// The kernel's count creeps in healthy jobs too, so only live bytes get the lower bar.
bool matters_after_steps(const Candidate& candidate) {
  const bool live = candidate.signal == Signal::kLine || candidate.signal == Signal::kDomain;
  if (candidate.share_of_run < 0.7) return false;
  if (candidate.span < 16) return live && is_large_enough(candidate) && candidate.late_pace >= kUnslowedPace;
  return candidate.bytes >= candidate.least_bytes / (live ? 2 : 1);
}

bool matters_after_time(const Candidate& candidate) {
  return is_large_enough(candidate) && candidate.seconds >= 4 && candidate.share_of_run >= 0.6 &&
         candidate.input_bytes < candidate.bytes / 4;
}

// Lowers the floors of `later` to those of `earlier`.
void keep_lower_floors(const Observation& earlier, Observation& later) {
  for (LineLevel& line : later.lines) {
    const auto before = std::ranges::find(earlier.lines, line.line, &LineLevel::line);
    line.floor = before == earlier.lines.end() ? 0 : std::min(line.floor, before->floor);
  }
  for (DomainLevel& level : later.domains) {
    const auto before = std::ranges::find(earlier.domains, level.domain, &DomainLevel::domain);
    level.floor = before == earlier.domains.end() ? 0 : std::min(level.floor, before->floor);
  }
  later.kernel.resident_floor = std::min(later.kernel.resident_floor, earlier.kernel.resident_floor);
}

}  // namespace

LeakDetector::LeakDetector(LeakMinimum minimum)
    : by_step_(minimum, kStepsToEnd, 1), by_time_(minimum, kSecondsToEnd, kFirstTimeLeak) {}

bool LeakDetector::matters_in_time(const Candidate& candidate) const {
  double patience = 6;
  if (candidate.signal != Signal::kCopied && candidate.input_bytes >= candidate.bytes / 4) patience = 60;
  if (expects_steps_ || last_step_seconds_) patience = std::max(300.0, 5 * longest_step_);
  const bool pressing =
      candidate.share_of_headroom >= 0.4 && candidate.seconds >= std::max(2.0, 2 * longest_step_);
  return is_large_enough(candidate) && (candidate.seconds >= patience || pressing);
}

void LeakDetector::observe(const Observation& observation) {
  if (!observation.at_step) {
    by_time_.add(observation.moment.seconds, observation);
    by_time_.raise_leaks([this](const Candidate& candidate) { return matters_in_time(candidate); }, false);
  }
  if (observation.at_step && !within_step_) return observe_step(observation);
  Observation merged = observation;
  if (within_step_) keep_lower_floors(*within_step_, merged);
  within_step_.reset();
  if (observation.at_step) return observe_step(merged);
  within_step_ = std::move(merged);
}

void LeakDetector::observe_step(const Observation& observation) {
  const double seconds = observation.moment.seconds;
  const bool is_first = !last_step_seconds_;
  longest_step_ = std::max(longest_step_, seconds - last_step_seconds_.value_or(seconds));
  last_step_seconds_ = seconds;
  by_time_.restart();
  // The first step's floor is that of an empty process.
  if (is_first) return;
  by_step_.add(static_cast<double>(observation.steps_taken), observation);
  by_step_.raise_leaks(matters_in_steps, false);
}

void LeakDetector::conclude() {
  by_step_.raise_leaks(matters_after_steps, true);
  if (!last_step_seconds_) by_time_.raise_leaks(matters_after_time, true);
}

std::vector<Leak> LeakDetector::leaks() const {
  std::vector<Leak> leaks;
  by_step_.list(leaks);
  by_time_.list(leaks);
  return leaks;
}

}  // namespace memvigil
