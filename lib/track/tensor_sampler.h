#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace memvigil {

// Chooses the tensors of a caching allocator whose stack is worth its capture.
//
// A steady job holds the same tensors each step, so only sizes whose live bytes have lately set a record
// are looked at. Those are captured one and all while they are few, which makes a leak's rate exact, and
// by chance in proportion to size when they would be more than one in kShare of all allocations.
class TensorSampler {
 public:
  static constexpr int64_t kShare = 16;
  static constexpr int64_t kWarmUp =
      16384;  // allocations that are all captured: weights, and the first steps

  // The bytes to charge to this tensor's site, or 0 to leave it uncaptured.
  int64_t allocated(int64_t bytes);
  void freed(int64_t bytes) { class_of(bytes).live -= bytes; }

 private:
  static constexpr int64_t kRound = 2048;     // allocations between changes of the interval
  static constexpr int64_t kEpoch = 1 << 16;  // allocations; a record stands for two of these
  static constexpr int kClassesPerDoubling = 4;

  struct SizeClass {
    int64_t live = 0;
    int64_t record = 0;
    int64_t epoch_peak = 0;
    int64_t watched_until = 0;
  };

  SizeClass& class_of(int64_t bytes);
  void end_round();
  int64_t draw_below(int64_t bound);

  std::array<SizeClass, size_t{64} * kClassesPerDoubling> classes_{};
  int64_t allocations_ = 0;
  int64_t interval_ = 1;  // a tensor of this size or more is always captured
  int64_t captures_ = 0;  // in this round
  uint64_t random_ = 1;
};

}  // namespace memvigil
