#include "track/tensor_sampler.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace memvigil {

int64_t TensorSampler::allocated(int64_t bytes) {
  if (++allocations_ % kRound == 0) end_round();
  SizeClass& size = class_of(bytes);
  size.live += bytes;
  size.epoch_peak = std::max(size.epoch_peak, size.live);
  ++size.in_round;
  if (size.live > size.record) {
    size.record = size.live;
    size.watched_until = watch_period_end();
  }
  const bool is_watched = allocations_ <= size.watched_until;
  const bool is_suspected = allocations_ <= size.suspected_until;
  if (!is_watched && !is_suspected) return 0;
  const int64_t by_size = is_watched ? std::max(bytes, interval_) : INT64_MAX;
  const int64_t weight = is_suspected ? std::min(by_size, bytes * size.one_in) : by_size;
  if (weight > bytes && draw_below(weight) >= bytes) return 0;
  captures_ += weight == by_size ? 1 : 0;
  return weight;
}

void TensorSampler::freed(int64_t bytes) {
  SizeClass& size = class_of(bytes);
  size.live = std::max<int64_t>(size.live - bytes, 0);  // it may be from before memvigil came
  size.floor = std::min(size.floor, size.live);
}

// The older the job, the slower a leak may be, and the longer the wait for its next tensor.
int64_t TensorSampler::watch_period_end() const { return allocations_ + std::max(kWarmUp, allocations_ / 2); }

void TensorSampler::end_step() {
  for (SizeClass& size : classes_) {
    const int64_t floor = std::exchange(size.floor, size.live);
    size.epoch_floor = std::max(size.epoch_floor, floor);
    if (floor <= size.floor_record) continue;
    size.floor_record = floor;
    // One record may be chance.
    if (allocations_ < std::exchange(size.rise_expected_until, watch_period_end()))
      size.suspected_until = size.rise_expected_until;
  }
}

void TensorSampler::share_out_captures() {
  const int64_t suspects = std::ranges::count_if(classes_, [&](const SizeClass& size) {
    return size.in_round > 0 && allocations_ <= size.suspected_until;
  });
  for (SizeClass& size : classes_)
    size.one_in =
        static_cast<int32_t>(1 + std::exchange(size.in_round, 0) * std::max<int64_t>(suspects, 1) / kBudget);
}

TensorSampler::SizeClass& TensorSampler::class_of(int64_t bytes) {
  const auto size = static_cast<uint64_t>(bytes) | kClassesPerDoubling;
  const int doublings = 63 - std::countl_zero(size);
  return classes_[doublings * kClassesPerDoubling + (size >> (doublings - 2)) % kClassesPerDoubling];
}

[[gnu::noinline]] void TensorSampler::end_round() {
  share_out_captures();
  if (allocations_ < kWarmUp) {
    captures_ = 0;
    return;
  }
  constexpr int64_t kSmallestTensor = 512;
  if (captures_ > kBudget) {
    interval_ = std::max(interval_, kSmallestTensor) * (captures_ > 4 * kBudget ? 8 : 2);
  } else if (captures_ < kBudget / 2 || interval_ <= kSmallestTensor) {
    interval_ = std::max<int64_t>(interval_ / 2, 1);
  }
  captures_ = 0;
  if (allocations_ % kEpoch != 0) return;
  // Else one spike would hide a leak until it had outgrown the spike.
  for (SizeClass& size : classes_) {
    size.record = size.epoch_peak;
    size.epoch_peak = size.live;
    size.floor_record = std::exchange(size.epoch_floor, 0);
  }
}

int64_t TensorSampler::draw_below(int64_t bound) {
  random_ = random_ * 6364136223846793005U + 1442695040888963407U;
  return static_cast<int64_t>((static_cast<__uint128_t>(random_) * static_cast<uint64_t>(bound)) >> 64);
}

}  // namespace memvigil
