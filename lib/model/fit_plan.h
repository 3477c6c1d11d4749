#pragma once

#include <bitset>
#include <optional>

#include "model/peak.h"

// Which changes make a step fit, by its need.
namespace memvigil {

// In the order of what they cost the job's owner.
enum class Lever : uint8_t {
  kDropCopy,
  kChunkLoss,
  kFuseAttention,
  kFuseUpdate,
  kRecompute,
  kHalvePrecision,
  kLightenOptimizer,
  kFreeze,
  kShorten,
  kShard,
};
inline constexpr size_t kLevers = 10;

struct FitPlan {
  std::bitset<kLevers> levers;
  int64_t batch = 0;   // as the model counts rows
  int64_t length = 0;  // with kShorten
  int shards = 1;      // with kShard

  bool has(Lever lever) const { return levers[static_cast<size_t>(lever)]; }
  FitPlan with(Lever lever, bool is_pulled = true) const {
    FitPlan changed = *this;
    changed.levers[static_cast<size_t>(lever)] = is_pulled;
    return changed;
  }
};

// All of these take a peak that has a need.

// The most that a step would hold. The device must also have room for the holes between its blocks.
int64_t bytes_under(const Peak& peak, const FitPlan& plan, bool with_holes = false);
bool fits_under(const Peak& peak, const FitPlan& plan);
// Whether it is not on already, and has something to save.
bool can_pull(const Peak& peak, Lever lever);
// The cheapest that fits, with the largest batch that then does. Nothing if none does.
std::optional<FitPlan> cheapest_plan(const Peak& peak);

}  // namespace memvigil
