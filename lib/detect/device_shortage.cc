#include "detect/device_shortage.h"

#include <algorithm>
#include <array>

#include "base/units.h"

namespace memvigil {
namespace {

// A context with its libraries' kernels seldom takes more.
int64_t likely_overhead(int64_t capacity) { return std::min(kGiB, capacity / 8); }

int64_t held_by_others(const DeviceShortage& shortage) {
  // Less was free than was asked for.
  const auto free = shortage.free.value_or(std::min<uint64_t>(shortage.requested, shortage.capacity));
  const int64_t own =
      shortage.live + shortage.idle + shortage.overhead.value_or(likely_overhead(shortage.capacity));
  return std::max<int64_t>(shortage.capacity - free - own, 0);
}

}  // namespace

ShortageVerdict judge_shortage(const DeviceShortage& shortage) {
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
  const std::array<Suspect, 4> suspects{
      {{ShortageCause::kLeak, shortage.grown, shortage.capacity / 20},
       {ShortageCause::kNeighbour, others, shortage.capacity / 10},
       {ShortageCause::kFragmentation, shortage.idle, shortage.capacity / 20},
       {ShortageCause::kHugeRequest, requested, shortage.capacity / 4}}};
  Suspect worst{ShortageCause::kFull, 0, 0};
  for (const Suspect& suspect : suspects) {
    const int64_t lacking =
        requested - free - (suspect.cause == ShortageCause::kFragmentation ? 0 : shortage.idle);
    // A large request that would fit without another suspect is that one's victim.
    const bool is_victim = suspect.cause == ShortageCause::kHugeRequest && worst.bytes >= requested / 2;
    if (suspect.bytes >= std::max(suspect.substantial, lacking) && suspect.bytes > worst.bytes &&
        !is_victim) {
      worst = suspect;
    }
  }
  return {worst.cause, others};
}

DeviceShare find_own_share(const DeviceReading& reading, int pid, int64_t held) {
  std::vector<DeviceUser> users = reading.users;
  std::ranges::sort(users, {}, &DeviceUser::bytes);
  auto own = std::ranges::find(users, pid, &DeviceUser::pid);
  if (own == users.end()) {
    own = std::ranges::lower_bound(users, held, {}, &DeviceUser::bytes);
    if (own != users.end() && own->bytes - held > 4 * likely_overhead(reading.total_bytes)) own = users.end();
  }
  DeviceShare share;
  if (own != users.end()) {
    share.overhead = std::max<int64_t>(own->bytes - held, 0);
    users.erase(own);
  }
  if (share.overhead && !users.empty() && users.back().bytes > 0) share.neighbour = users.back();
  return share;
}

}  // namespace memvigil
