#include "track/sampler.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>

#include "base/clock.h"
#include "base/fork_reset.h"
#include "base/hash.h"
#include "base/units.h"

namespace memvigil {

__thread size_t bytes_until_sample __attribute__((tls_model("initial-exec"))) = 0;

namespace {

constexpr double kFinestInterval = 256 * kKiB;
constexpr double kCoarsestInterval = 16 * kMiB;
constexpr double kCertainIntervals = 8;  // a block of this many intervals is always sampled
constexpr double kTimeShare = 0.001;
constexpr double kTimeShareWhileGrowing = 0.02;
constexpr double kSamplesPerHeap = 8192;

// The time budget decides the interval of the sizes that are allocated most. Other sizes cost little to
// sample finely, and a slow leak beneath heavy churn is often of such a size.
constexpr double kBusyIntervalRatio = 8;
constexpr uint8_t kBusySamples = 8;  // of one power of two, in a period

struct ThreadSampler {
  double interval;  // the mean that the running countdown was drawn with; 0 on a new thread
  double busy_interval;
  uint64_t random;
  int64_t period_start;
  int64_t period_cost;
  std::array<uint8_t, 32> recent_samples;  // by the size's power of two
};

__thread ThreadSampler thread_sampler __attribute__((tls_model("initial-exec")));
constinit std::atomic<int64_t> free_nanoseconds = 0;
constinit std::atomic<double> time_share = kTimeShare;
constinit std::atomic<double> finest_interval = kFinestInterval;
constinit std::atomic<double> coarsest_interval = kCoarsestInterval;

void draw_countdown() {
  ThreadSampler& sampler = thread_sampler;
  sampler.interval = std::min(
      std::max(sampler.busy_interval / kBusyIntervalRatio, finest_interval.load(std::memory_order_relaxed)),
      coarsest_interval.load(std::memory_order_relaxed));
  const double intervals = std::min(-std::log(next_uniform(sampler.random)), kCertainIntervals);
  bytes_until_sample = static_cast<size_t>(intervals * sampler.interval) + 1;
}

double chance_of_sample(size_t size, double interval) {
  const double intervals = static_cast<double>(size) / interval;
  return intervals >= kCertainIntervals ? 1 : -std::expm1(-intervals);
}

bool is_busy_size(size_t size) {
  auto& counts = thread_sampler.recent_samples;
  uint8_t& count = counts[std::min<size_t>(std::bit_width(size), counts.size() - 1)];
  if (count < 4 * kBusySamples) ++count;
  return count > kBusySamples;
}

void reseed_sampler() {
  const int64_t now = monotonic_nanoseconds();
  thread_sampler = {.busy_interval = kFinestInterval,
                    .random = mix(now, std::bit_cast<uintptr_t>(&thread_sampler)),
                    .period_start = now};
  draw_countdown();
}

// So that a forked child does not sample the same blocks as its siblings.
[[gnu::init_priority(ForkReset::kPriority)]] const ForkReset sampler_reset(reseed_sampler);

}  // namespace

int64_t take_sample(size_t size) {
  ThreadSampler& sampler = thread_sampler;
  if (sampler.interval == 0) {
    reseed_sampler();
    if (!sample_is_due(size)) return 0;
  }
  double chance = chance_of_sample(size, sampler.interval);
  draw_countdown();
  if (chance < 1 && is_busy_size(size)) {
    const double thinned = std::min(chance_of_sample(size, sampler.busy_interval), chance);
    if (next_uniform(sampler.random) * chance > thinned) return 0;
    chance = thinned;
  }
  return size == 0 ? 0 : static_cast<int64_t>(std::min(static_cast<double>(size) / chance, 0x1p62));
}

void pass_over_sample(size_t size) { bytes_until_sample += size; }

void stop_sampling() { bytes_until_sample = SIZE_MAX; }

void account_sample(int64_t start_nanoseconds, int64_t end_nanoseconds) {
  // Anything longer is a first visit or a preemption, which sampling less would not cure.
  constexpr int64_t kLongestCost = 50'000;
  constexpr int64_t kPeriod = 200'000'000;
  ThreadSampler& sampler = thread_sampler;
  const int64_t spent = std::min(end_nanoseconds - start_nanoseconds, kLongestCost);
  if (free_nanoseconds.load(std::memory_order_relaxed) > 0) {
    free_nanoseconds -= spent;
    sampler.period_start = end_nanoseconds;
    sampler.busy_interval = kFinestInterval;
    return;
  }
  sampler.period_cost += spent;
  const int64_t elapsed = end_nanoseconds - sampler.period_start;
  const auto cost = static_cast<double>(sampler.period_cost);
  const double share = time_share.load(std::memory_order_relaxed);
  if (elapsed < kPeriod && cost < kPeriod * share * 2) return;
  const double excess = cost / (static_cast<double>(elapsed) * share);
  sampler.busy_interval =
      std::clamp(sampler.busy_interval * std::min(excess, 4.0), kFinestInterval, kCoarsestInterval);
  if (elapsed >= kPeriod) {
    for (uint8_t& count : sampler.recent_samples) count /= 2;
  }
  sampler.period_start = end_nanoseconds;
  sampler.period_cost = 0;
}

void fit_sampler_to_heap(int64_t live_bytes) {
  finest_interval = std::max(static_cast<double>(live_bytes) / kSamplesPerHeap, kFinestInterval);
}

void fit_sampler_to_growth(bool is_growing) { time_share = is_growing ? kTimeShareWhileGrowing : kTimeShare; }

void grant_free_samples() { free_nanoseconds = 5'000'000; }

void fit_sampler_to_limit(int64_t limit_bytes) {
  coarsest_interval = std::min(static_cast<double>(limit_bytes) / kCertainIntervals, kCoarsestInterval);
}

}  // namespace memvigil
