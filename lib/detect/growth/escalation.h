#pragma once

#include <cstdint>
#include <optional>

#include "model/holding.h"
#include "model/plan.h"

// Growth that has been found is a note. This says when it becomes an alert.
namespace memvigil::growth {

enum class Grounds : uint8_t {
  // For staying a note.
  kSlight,
  kFarFromLimit,
  kAwaitsHolder,
  kBounded,
  kPeak,  // it is being built within one call, or within a pass that ends in a reset
  kEpochEndsFirst,
  kJobEndsFirst,
  kSideEffect,
  // For an alert.
  kAskedFor,
  kConclusive,
  kOutlivesEpoch,
  kGoesOnAtExit,
  kNearsLimit,
};

constexpr bool calls_for_alert(Grounds grounds) { return grounds >= Grounds::kAskedFor; }

// What is known of growth now. Sizes are in its own unit.
struct Prospect {
  double grown = 0;
  std::optional<double> room;  // how much more it can grow
  std::optional<double> per_step;
  std::optional<double> live_per_step;  // without the allocator's holes, where that is known
  double per_second = 0;
  double steps = 0;  // since it began

  Plan plan;
  int64_t steps_taken = 0;
  double seconds = 0;

  Holding holding = Holding::kUnknown;
  std::optional<double> bound;  // the size at which it will end
  bool awaits_holder = false;
  bool in_one_call = false;
  bool is_side_effect = false;  // of a leak that has an alert
  bool is_slight = false;
  bool is_asked_for = false;  // the user has named the size that matters
  bool at_exit = false;

  double share_of_room() const { return room ? grown / (grown + *room) : 0; }
  // How much it will have grown by the job's planned end, if there is one.
  std::optional<double> until_job_ends() const;
};

// One line's part of the room, beside others that grow. A leak is often spread over many.
double share_room(double room, double grown, double all_grown);

// Follows one growth from the time that it is found.
class Escalation {
 public:
  Grounds judge(const Prospect& growth);
  // For growth that is large enough for a forecast. That waits for all that a leak's alert waits for, and is
  // never due if the job will finish first.
  bool judges_forecast_due(const Prospect& growth);

 private:
  bool outlives_epoch(const Prospect& growth) const;
  bool waits_for_epoch(const Prospect& growth) const;

  std::optional<int64_t> epochs_ended_before_;
  std::optional<double> grown_at_epoch_end_;
};

}  // namespace memvigil::growth
