#pragma once

#include <cstdint>
#include <optional>

#include "model/device.h"

namespace memvigil {

// Why a device ran out: the largest of the causes that are both substantial and enough to explain it.
ShortageVerdict judge_shortage(const DeviceShortage& shortage);

struct DeviceShare {
  std::optional<int64_t> overhead;  // what this process takes beyond its allocations
  std::optional<DeviceUser> neighbour;
};

// Finds this process among a GPU's users: by its pid, or in a container by what it is known to hold.
DeviceShare find_own_share(const DeviceReading& reading, int pid, int64_t held);

}  // namespace memvigil
