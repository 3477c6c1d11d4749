#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

namespace memvigil {

inline constexpr size_t kScaleBuckets = 32;

// A series at every time scale, in memory that grows with the logarithm of its length. Scale k keeps
// the last 32 buckets of 2^k values each, and a bucket keeps its least value. Series that are compared
// share their `count`; one that starts late reads as zero before.
template <typename T>
class Scales {
 public:
  // Adds value number `count`, counting from 1.
  void add(uint64_t count, T value) {
    for (size_t scale = 0;; ++scale, count /= 2) {
      if (scale == rings_.size()) rings_.emplace_back();
      auto& ring = rings_[scale];
      ring[(count - 1) % kScaleBuckets] = value;
      if (count % 2 != 0) return;
      value = std::min(value, ring[(count - 2) % kScaleBuckets]);
    }
  }

  // Bucket number `bucket` of a scale, counting from 0. It must be one of the last 32.
  T at(size_t scale, uint64_t bucket) const {
    return scale < rings_.size() ? rings_[scale][bucket % kScaleBuckets] : T();
  }

 private:
  std::vector<std::array<T, kScaleBuckets>> rings_;
};

}  // namespace memvigil
