#include "detect/device_sharing.h"

#include <algorithm>

#include "base/units.h"

namespace memvigil {

int64_t likely_context(int64_t capacity) { return std::min(kGiB, capacity / 8); }

DeviceUsage with_sharing(DeviceUsage usage, const DeviceReading& reading, int64_t capacity, int pid) {
  std::vector<DeviceUser> users = reading.users;
  std::ranges::sort(users, {}, &DeviceUser::bytes);
  const auto entry_for = [&](int64_t held) {
    const auto entry = std::ranges::lower_bound(users, held, {}, &DeviceUser::bytes);
    return entry != users.end() && entry->bytes - held <= 4 * likely_context(capacity) ? entry : users.end();
  };
  // The driver's pools may have shrunk since they were last asked.
  const int64_t surely_held = usage.held() - usage.driver_pools;
  auto own = std::ranges::find(users, pid, &DeviceUser::pid);
  // Once found it is kept, however its context grows.
  if (own == users.end())
    own = std::ranges::find_if(users, [&](const DeviceUser& user) {
      return user.pid == usage.listed_pid && user.bytes >= surely_held;
    });
  // A process that holds nothing may have no context, and so no entry.
  if (own == users.end() && usage.held() > 0) own = entry_for(usage.held());
  if (own == users.end() && usage.held() > 0) own = entry_for(surely_held);
  int64_t listed = 0;
  if (own != users.end()) {
    usage.driver_pools = std::clamp<int64_t>(own->bytes - surely_held, 0, usage.driver_pools);
    usage.context = std::max<int64_t>(own->bytes - usage.held(), 0);
    usage.listed_pid = own->pid;
    users.erase(own);
    for (const DeviceUser& user : users) listed += user.bytes;
    if (listed > 0) usage.neighbour = users.back();
  }
  if (!usage.context && usage.held() == 0 && !users.empty()) usage.neighbour = users.back();
  // The driver sets a part aside, which NVML counts as used and CUDA leaves out of the capacity.
  const int64_t taken = std::min(capacity, reading.total_bytes) - reading.free_bytes;
  // Resident managed memory is in the device's total, and in no process's entry.
  usage.others = std::max(taken - usage.held() - usage.context.value_or(0) - usage.managed, listed);
  return usage;
}

Budget device_budget(const DeviceUsage& usage, int64_t out_of_reach, int64_t capacity,
                     std::optional<int64_t> free_ram) {
  const int64_t own = usage.live + out_of_reach;
  const int64_t used = own + usage.context.value_or(0) + usage.others.value_or(0);
  if (!free_ram) return {{capacity, "capacity"}, used, own};
  // As a group's limit, so that what grows on the host shortens the time left here.
  const int64_t given_back = usage.idle() - out_of_reach;
  return {{capacity, "RAM shared with the host"},
          std::max(used + usage.managed + usage.host, capacity - *free_ram - given_back),
          own,
          Sharers::kGroup};
}

}  // namespace memvigil
