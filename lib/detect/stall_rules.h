#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string_view>

#include "detect/loop_position.h"
#include "model/threads.h"

// How long a job may go without a step. The table in docs/stalls.md is made from this one.
namespace memvigil {

enum class Activity : uint8_t { kIdle, kSpinning, kWorking, kThrashing, kLooping };

// In seconds.
struct Pace {
  double patience = 0;  // P
  bool is_given = false;
  double usual_step = 0;
  double longest_idle = 0;  // that the job has come back from

  double given_or(double seconds) const {
    return is_given ? patience : std::max({seconds, 3 * usual_step, 1.5 * longest_idle});
  }
};

struct Patience {
  std::string_view words;
  double (*seconds)(const Pace& pace);
};

namespace stall_rules {

// Told within half of the ten minutes that PyTorch gives NCCL. No sooner, since ranks on other hosts may be
// busy and out of sight, and a device may have many steps queued.
inline constexpr double kHalfTimeout = 285;

inline constexpr Patience kNever{"never", [](const Pace&) -> double { return INFINITY; }};
inline constexpr Patience kUsual{"P", [](const Pace& pace) { return pace.patience; }};
inline constexpr Patience kForStorage{"5 P", [](const Pace& pace) { return 5 * pace.patience; }};
inline constexpr Patience kForWork{"30 P", [](const Pace& pace) { return 30 * pace.patience; }};
inline constexpr Patience kForLoops{"9 P", [](const Pace& pace) { return 9 * pace.patience; }};
inline constexpr Patience kForDevices{"P if given, else just under 5 min",
                                      [](const Pace& pace) { return pace.given_or(kHalfTimeout); }};
inline constexpr Patience kForOneCall{"just under 5 min, or P if given and longer", [](const Pace& pace) {
                                        return std::max(kHalfTimeout, pace.given_or(0));
                                      }};

template <typename... Waits>
constexpr uint32_t set_of(Waits... waits) {
  return ((1U << static_cast<unsigned>(waits)) | ...);
}

using enum Wait;
inline constexpr uint32_t kAnyWait = ~0U;
inline constexpr uint32_t kRankWaits = set_of(kCollective, kRendezvous);
// These belong to training wherever the thread is.
inline constexpr uint32_t kTrainingWaits = kRankWaits | set_of(kLoader, kDeviceSync);

// What is left out matches anything.
struct Rule {
  const Patience* patience;
  uint32_t waits = kAnyWait;
  std::optional<Activity> activity;
  std::optional<LoopPosition> position;
  bool only_in_side_work = false;
};

// The first that matches holds.
inline constexpr std::array kRules{
    Rule{&kNever, set_of(kStopped, kInput, kServing)},
    Rule{&kNever, ~kTrainingWaits, {}, LoopPosition::kOutside},
    Rule{&kNever, ~(kTrainingWaits | set_of(kLock)), {}, LoopPosition::kUncertain},
    Rule{&kUsual, kAnyWait, Activity::kThrashing},
    Rule{&kNever, kRankWaits | set_of(kDeviceSync), Activity::kWorking},  // no fault of this process's
    Rule{&kNever, kAnyWait, Activity::kWorking, {}, true},
    Rule{&kForLoops, kAnyWait, Activity::kLooping},
    Rule{&kForWork, kAnyWait, Activity::kWorking, LoopPosition::kTrainingLoop},
    Rule{&kNever, kAnyWait, Activity::kWorking},
    Rule{&kForDevices, kRankWaits | set_of(kDeviceSync)},
    Rule{&kForOneCall, kAnyWait, Activity::kSpinning},
    Rule{&kForStorage, set_of(kDisk)},
    Rule{&kForStorage, set_of(kSleep, kSocket, kPoll, kJoin), {}, {}, true},
    Rule{&kForStorage, set_of(kSleep), {}, LoopPosition::kOuterLoop},
    Rule{&kUsual},
};

inline const Rule& rule_for(Wait wait, Activity activity, LoopPosition position, bool side_work) {
  return *std::ranges::find_if(kRules, [&](const Rule& rule) {
    return (rule.waits & set_of(wait)) != 0 && rule.activity.value_or(activity) == activity &&
           rule.position.value_or(position) == position && (side_work || !rule.only_in_side_work);
  });
}

}  // namespace stall_rules
}  // namespace memvigil
