#include "track/tensor_sampler.h"

#include <algorithm>
#include <bit>

namespace memvigil {

int64_t TensorSampler::allocated(int64_t bytes) {
  if (++allocations_ % kRound == 0) end_round();
  SizeClass& size = class_of(bytes);
  size.live += bytes;
  size.epoch_peak = std::max(size.epoch_peak, size.live);
  if (size.live > size.record) {
    size.record = size.live;
    // The older the job, the slower a leak may be, and the longer the wait for its next tensor.
    size.watched_until = allocations_ + std::max(kWarmUp, allocations_ / 2);
  }
  if (allocations_ > size.watched_until) return 0;
  if (bytes < interval_ && draw_below(interval_) >= bytes) return 0;
  ++captures_;
  return std::max(bytes, interval_);
}

TensorSampler::SizeClass& TensorSampler::class_of(int64_t bytes) {
  const auto size = static_cast<uint64_t>(bytes) | kClassesPerDoubling;
  const int doublings = 63 - std::countl_zero(size);
  return classes_[doublings * kClassesPerDoubling + (size >> (doublings - 2)) % kClassesPerDoubling];
}

void TensorSampler::end_round() {
  if (allocations_ < kWarmUp) {
    captures_ = 0;
    return;
  }
  constexpr int64_t kBudget = kRound / kShare;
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
  }
}

int64_t TensorSampler::draw_below(int64_t bound) {
  random_ = random_ * 6364136223846793005U + 1442695040888963407U;
  return static_cast<int64_t>((static_cast<__uint128_t>(random_) * static_cast<uint64_t>(bound)) >> 64);
}

}  // namespace memvigil
