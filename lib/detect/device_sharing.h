#pragma once

#include <cstdint>
#include <optional>

#include "model/budget.h"
#include "model/device.h"

// How much of a device is whose, and how much is left.
namespace memvigil {

// A context with its libraries' kernels seldom takes more.
int64_t likely_context(int64_t capacity);

// Fills in what NVML adds. This process is found by its pid, or in a container by what it is known to hold.
DeviceUsage with_sharing(DeviceUsage usage, const DeviceReading& reading, int64_t capacity, int pid);

// Only what cannot be given back counts as used. `out_of_reach` is the idle cache that no step has used, and
// `free_ram` is given for a device whose memory is the host's.
Budget device_budget(const DeviceUsage& usage, int64_t out_of_reach, int64_t capacity,
                     std::optional<int64_t> free_ram);

}  // namespace memvigil
