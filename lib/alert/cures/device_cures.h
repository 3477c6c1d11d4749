#pragma once

#include "alert/cures/cure.h"
#include "model/device.h"

namespace memvigil {

inline constexpr std::string_view kCudaAllocatorSetting = "PYTORCH_CUDA_ALLOC_CONF";

struct DeviceEvidence {
  ShortageCause cause = ShortageCause::kFull;
  std::string_view torch_setting;  // if the allocator is PyTorch's: the variable that configures it
  bool saw_others = false;         // what other processes hold was read, and not estimated
  std::optional<DeviceSibling> idle_sibling;  // whose cache has the room
  bool ranks_share_gpu = false;
};

// For a device that ran out, by the cause.
std::span<const Cure<DeviceEvidence>> device_cures();

}  // namespace memvigil
