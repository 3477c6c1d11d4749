#pragma once

#include <optional>

#include "model/device.h"

namespace memvigil {

// What NVML says of a GPU, or nothing where the library is absent or does not know it. Asking by UUID
// makes CUDA_VISIBLE_DEVICES and MIG come out right. It may block, and opens descriptors that the job's own
// use of NVML shares. It creates no CUDA context.
std::optional<DeviceReading> read_nvml(const DeviceUuid& uuid);

// As NVML writes it, without its prefix.
std::string uuid_text(const DeviceUuid& uuid);

}  // namespace memvigil
