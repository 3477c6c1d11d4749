#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/site.h"

namespace memvigil {

using DeviceUuid = std::array<unsigned char, 16>;

struct DeviceUser {
  int pid = 0;  // as the host numbers it, which a container may not
  int64_t bytes = 0;

  bool operator==(const DeviceUser&) const = default;
};

// A whole GPU, with every process on it.
struct DeviceReading {
  int64_t total_bytes = 0;
  int64_t free_bytes = 0;
  std::vector<DeviceUser> users;  // a container may be shown only some
};

// How a device stood when it refused a request.
struct DeviceShortage {
  uint64_t requested = 0;
  int64_t capacity = 0;
  std::optional<int64_t> free;
  int64_t live = 0;   // what this process uses
  int64_t idle = 0;   // what its caches and pools keep besides
  int64_t grown = 0;  // of `live`, what it has gained steadily
  std::optional<Frame> growing;
  std::string allocator;  // the framework whose cache it is, if known

  // From NVML: what the process's context and kernels take, and the largest other user.
  std::optional<int64_t> overhead;
  std::optional<DeviceUser> neighbour;
};

enum class ShortageCause : uint8_t { kLeak, kHugeRequest, kFragmentation, kNeighbour, kCapped, kFull };

struct ShortageVerdict {
  ShortageCause cause = ShortageCause::kFull;
  int64_t others = 0;  // what other processes hold; an estimate unless the overhead is known
};

}  // namespace memvigil
