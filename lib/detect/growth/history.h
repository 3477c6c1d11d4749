#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <vector>

namespace memvigil::growth {

enum class Axis : uint8_t { kSteps, kSeconds };

inline constexpr size_t kBucketsPerScale = 32;
inline constexpr size_t kFewestBuckets = kBucketsPerScale / 2;  // the next finer scale covers as much

// The last `size` buckets of a scale.
struct Window {
  size_t scale = 0;
  size_t size = 0;
};

// Readings at every time scale, in memory that grows with the logarithm of their number. Scale k keeps the
// last buckets of 2^k readings each. `Bucket::absorb(later)` says what a bucket keeps of two.
template <typename Bucket>
class History {
 public:
  // One that starts late has `count` empty readings before, so that windows line up with the others'.
  explicit History(uint64_t count = 0) : count_(count), rings_(std::bit_width(count)) {}

  void add(Bucket bucket) {
    for (uint64_t scale = 0, number = count_++;; ++scale, number /= 2) {
      if (scale == rings_.size()) rings_.emplace_back();
      auto& ring = rings_[scale];
      ring[number % kBucketsPerScale] = bucket;
      if (number % 2 == 0) return;
      bucket = ring[(number - 1) % kBucketsPerScale];
      bucket.absorb(ring[number % kBucketsPerScale]);
    }
  }

  uint64_t count() const { return count_; }
  // The scales that reach back further than the one below, and those of them that the last reading added to.
  size_t scales() const { return 1 + std::bit_width(count_ / kBucketsPerScale); }
  size_t changed_scales() const { return std::min<size_t>(scales(), 1 + std::countr_zero(count_)); }
  Window whole(size_t scale) const { return {scale, std::min<size_t>(count_ >> scale, kBucketsPerScale)}; }

  const Bucket& at(Window window, size_t index) const {
    return rings_[window.scale][((count_ >> window.scale) - window.size + index) % kBucketsPerScale];
  }
  const Bucket& front(Window window) const { return at(window, 0); }
  const Bucket& back(Window window) const { return at(window, window.size - 1); }
  const Bucket& latest() const { return front({0, 1}); }

  // What one bucket would keep of the first `size` in a window.
  Bucket merged(Window window, size_t size) const {
    Bucket all = front(window);
    for (size_t index = 1; index < size; ++index) all.absorb(at(window, index));
    return all;
  }

  std::vector<double> values(Window window, auto field) const {
    std::vector<double> values(window.size);
    for (size_t index = 0; index < window.size; ++index)
      values[index] = std::invoke(field, at(window, index));
    return values;
  }

  // The finest window that reaches back to x. It has two buckets or more.
  Window since(double x, auto position) const {
    Window window = whole(0);
    while (window.scale + 1 < scales() && std::invoke(position, front(window)) > x)
      window = whole(window.scale + 1);
    while (window.size > 2 && std::invoke(position, at(window, 1)) <= x) --window.size;
    return window;
  }

 private:
  uint64_t count_;
  std::vector<std::array<Bucket, kBucketsPerScale>> rings_;
};

}  // namespace memvigil::growth
