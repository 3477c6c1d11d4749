#include "track/sampler.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>

#include "base/clock.h"
#include "base/hash.h"
#include "base/units.h"

namespace memvigil {

__thread size_t bytes_until_sample __attribute__((tls_model("initial-exec"))) = 0;

namespace {

constexpr double kFinestInterval = 256 * kKiB;
constexpr double kCoarsestInterval = 16 * kMiB;
constexpr double kCertainIntervals = 8;  // a block of this many intervals is always sampled
constexpr double kTimeShare = 0.001;
constexpr double kSamplesPerHeap = 8192;

struct ThreadSampler {
  double interval;  // the mean that the running countdown was drawn with; 0 on a new thread
  double next_interval;
  uint64_t random;
  int64_t period_start;
  int64_t period_cost;
};

__thread ThreadSampler thread_sampler __attribute__((tls_model("initial-exec")));
constinit std::atomic<double> finest_interval = kFinestInterval;
constinit std::atomic<double> coarsest_interval = kCoarsestInterval;

void draw_countdown() {
  ThreadSampler& sampler = thread_sampler;
  sampler.interval =
      std::min(std::max(sampler.next_interval, finest_interval.load(std::memory_order_relaxed)),
               coarsest_interval.load(std::memory_order_relaxed));
  const double intervals = std::min(-std::log(next_uniform(sampler.random)), kCertainIntervals);
  bytes_until_sample = static_cast<size_t>(intervals * sampler.interval) + 1;
}

}  // namespace

void reseed_sampler() {
  thread_sampler.period_start = monotonic_nanoseconds();
  thread_sampler.period_cost = 0;
  thread_sampler.random = mix(thread_sampler.period_start, std::bit_cast<uintptr_t>(&thread_sampler));
  draw_countdown();
}

int64_t take_sample(size_t size) {
  if (thread_sampler.interval == 0) {
    reseed_sampler();
    if (!sample_is_due(size)) return 0;
  }
  const double intervals = static_cast<double>(size) / thread_sampler.interval;
  draw_countdown();
  const double chance = intervals >= kCertainIntervals ? 1 : -std::expm1(-intervals);
  return size == 0 ? 0 : static_cast<int64_t>(std::min(static_cast<double>(size) / chance, 0x1p62));
}

void pass_over_sample(size_t size) { bytes_until_sample += size; }

void account_sample(int64_t start_nanoseconds, int64_t end_nanoseconds) {
  // Anything longer is a first visit or a preemption, which sampling less would not cure.
  constexpr int64_t kLongestCost = 50'000;
  constexpr int64_t kPeriod = 200'000'000;
  ThreadSampler& sampler = thread_sampler;
  sampler.period_cost += std::min(end_nanoseconds - start_nanoseconds, kLongestCost);
  const int64_t elapsed = end_nanoseconds - sampler.period_start;
  const auto cost = static_cast<double>(sampler.period_cost);
  if (elapsed < kPeriod && cost < kPeriod * kTimeShare * 2) return;
  const double excess = cost / (static_cast<double>(elapsed) * kTimeShare);
  sampler.next_interval = sampler.interval * std::min(excess, 2.0);
  sampler.period_start = end_nanoseconds;
  sampler.period_cost = 0;
}

void fit_sampler_to_heap(int64_t live_bytes) {
  finest_interval = std::max(static_cast<double>(live_bytes) / kSamplesPerHeap, kFinestInterval);
}

void fit_sampler_to_limit(int64_t limit_bytes) {
  coarsest_interval = std::min(static_cast<double>(limit_bytes) / kCertainIntervals, kCoarsestInterval);
}

}  // namespace memvigil
