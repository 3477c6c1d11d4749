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
// Large and varying activations would then hide a small leak, so sizes whose floor keeps rising get as many
// captures again, in equal parts.
class TensorSampler {
 public:
  static constexpr int64_t kShare = 16;
  static constexpr int64_t kWarmUp =
      16384;  // allocations that are all captured: weights, and the first steps

  // The bytes to charge to this tensor's site, or 0 to leave it uncaptured.
  int64_t allocated(int64_t bytes);
  void freed(int64_t bytes);
  // Floors are taken between two of these.
  void end_step();

 private:
  static constexpr int64_t kRound = 2048;     // allocations between changes of the interval
  static constexpr int64_t kEpoch = 1 << 16;  // allocations; a record stands for two of these
  static constexpr int64_t kBudget = kRound / kShare;
  static constexpr int kClassesPerDoubling = 4;

  struct SizeClass {
    int64_t live = 0;
    int64_t record = 0;
    int64_t epoch_peak = 0;
    int64_t watched_until = 0;

    int64_t floor = 0;
    int64_t floor_record = 0;
    int64_t epoch_floor = 0;  // the highest
    int64_t rise_expected_until = 0;
    int64_t suspected_until = 0;
    int32_t in_round = 0;  // allocations
    int32_t one_in = 1;    // of which so many are captured, while it is suspected
  };

  SizeClass& class_of(int64_t bytes);
  int64_t watch_period_end() const;
  void share_out_captures();
  void end_round();
  int64_t draw_below(int64_t bound);

  std::array<SizeClass, size_t{64} * kClassesPerDoubling> classes_{};
  int64_t allocations_ = 0;
  int64_t interval_ = 1;  // a tensor of this size or more is always captured
  int64_t captures_ = 0;  // in this round
  uint64_t random_ = 1;
};

}  // namespace memvigil
