#include "detect/device_shortage.h"

#include <algorithm>
#include <array>

#include "base/units.h"
#include "detect/device_sharing.h"

namespace memvigil {
namespace {

int64_t held_by_others(const DeviceShortage& shortage) {
  const DeviceUsage& usage = shortage.usage;
  // Less was free than was asked for.
  const auto free = shortage.free.value_or(std::min<uint64_t>(shortage.requested, shortage.capacity));
  const int64_t own = usage.held() + usage.host + usage.context.value_or(likely_context(shortage.capacity));
  const int64_t rest = std::max<int64_t>(shortage.capacity - free - own, 0);
  // Any part of the managed memory may be resident.
  return std::max(rest - usage.managed, std::min(rest, usage.others.value_or(0)));
}

}  // namespace

ShortageVerdict judge_shortage(const DeviceShortage& shortage) {
  const DeviceUsage& usage = shortage.usage;
  const int64_t others = held_by_others(shortage);
  if (shortage.requested > static_cast<uint64_t>(shortage.capacity))
    return {ShortageCause::kHugeRequest, others};
  const auto requested = static_cast<int64_t>(shortage.requested);
  const int64_t free = shortage.free.value_or(0);
  // An allocator rounds a request up by less than this.
  constexpr int64_t kRounding = 64 * kMiB;
  if (free >= requested + kRounding) return {ShortageCause::kCapped, others};

  struct Suspect {
    ShortageCause cause;
    int64_t bytes;
    int64_t substantial;
  };
  const int64_t scattered = usage.idle() - usage.private_pools;
  int64_t of_siblings = 0;
  for (const DeviceSibling& sibling : shortage.siblings) of_siblings += sibling.held;
  // Room for this one request does not let a pass finish.
  const std::array<Suspect, 7> suspects{
      {{ShortageCause::kLeak, shortage.grown, shortage.capacity / 20},
       {of_siblings >= others / 2 && of_siblings > 0 ? ShortageCause::kSibling : ShortageCause::kNeighbour,
        others, shortage.capacity / 10},
       {ShortageCause::kContext, usage.context.value_or(0) - likely_context(shortage.capacity),
        shortage.capacity / 20},
       {ShortageCause::kHostMemory, usage.host, shortage.capacity / 10},
       {ShortageCause::kFragmentation, scattered, shortage.capacity / (shortage.needs_more ? 4 : 20)},
       {ShortageCause::kPrivatePools, usage.private_pools, shortage.capacity / 20},
       {ShortageCause::kHugeRequest, requested, shortage.capacity / 4}}};
  Suspect worst{ShortageCause::kFull, 0, 0};
  for (const Suspect& suspect : suspects) {
    const int64_t lacking =
        requested - free - (suspect.cause == ShortageCause::kFragmentation ? 0 : scattered);
    // A large request that would fit without another suspect is that one's victim.
    const bool is_victim = suspect.cause == ShortageCause::kHugeRequest && worst.bytes >= requested / 2;
    if (suspect.bytes >= std::max(suspect.substantial, lacking) && suspect.bytes > worst.bytes &&
        !is_victim) {
      worst = suspect;
    }
  }
  return {worst.cause, others};
}

}  // namespace memvigil
