#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/site.h"

namespace memvigil {

using DeviceUuid = std::array<unsigned char, 16>;

struct DeviceFacts {
  int64_t capacity = 0;
  DeviceUuid uuid{};
  bool is_unified = false;  // its memory is the host's RAM
};

struct DeviceUser {
  int pid = 0;  // as the host numbers it, which a container may not
  int64_t bytes = 0;

  bool operator==(const DeviceUser&) const = default;
};

// Another process of the same job on the same GPU.
struct DeviceSibling {
  int pid = 0;
  std::optional<int> rank;
  bool trains = false;
  int64_t held = 0;
  int64_t releasable = 0;  // of that, cache that it could give back
};

// A whole GPU, with every process on it.
struct DeviceReading {
  int64_t total_bytes = 0;  // 0 where the GPU has no memory of its own
  int64_t free_bytes = 0;
  std::vector<DeviceUser> users;  // a container may be shown only some
};

// What takes a device's memory. Every verdict on a device starts from this.
struct DeviceUsage {
  int64_t live = 0;  // tensors, and all else that came from the driver

  // Held by this process, and unused.
  int64_t reusable = 0;       // cache that its framework gives back when it must
  int64_t stranded = 0;       // cache in a segment that also holds a tensor
  int64_t private_pools = 0;  // cache that only a graph may use
  int64_t driver_pools = 0;

  // These take no fixed room.
  int64_t unmapped = 0;  // tensors whose memory has been given back from under them
  int64_t managed = 0;

  // From NVML.
  std::optional<int64_t> context;  // what the process takes beyond its allocations
  std::optional<int64_t> others;
  std::optional<DeviceUser> neighbour;  // the largest of the others
  int listed_pid = 0;                   // under which it lists this process

  int64_t host = 0;  // the process's host memory, where that is the same RAM

  int64_t idle() const { return reusable + stranded + private_pools + driver_pools; }
  int64_t held() const { return live + idle(); }
};

// Who may yet make up for a request that a device has refused.
enum class Retry : uint8_t {
  kNone,
  kByAllocator,  // it frees its cache and asks again, within the same call
  kFromPool,     // it may also wait for a block of its own pool, which no hook sees
  kByCaller,     // it was a workspace, and the caller has plans that need less
};

// How a device stood when it refused a request.
struct DeviceShortage {
  uint64_t requested = 0;
  int64_t capacity = 0;
  std::optional<int64_t> free;
  DeviceUsage usage;
  int64_t grown = 0;  // of the live bytes, what it has gained steadily
  std::optional<Frame> growing;
  std::string allocator;    // the framework whose cache it is, if known
  bool needs_more = false;  // a forward pass has gone beyond every earlier step, and is not yet over
  bool is_for_context = false;
  std::optional<int> rank;
  std::vector<DeviceSibling> siblings;  // the largest first
};

enum class ShortageCause : uint8_t {
  kLeak,
  kHugeRequest,
  kFragmentation,
  kPrivatePools,
  kNeighbour,
  kSibling,
  kHostMemory,
  kContext,
  kCapped,
  kFull
};

struct ShortageVerdict {
  ShortageCause cause = ShortageCause::kFull;
  int64_t others = 0;  // what other processes hold; an estimate unless the context's size is known
};

}  // namespace memvigil
