#pragma once

#include <cstddef>

#include "device/cuda_abi.h"

namespace c10 {

struct Device : memvigil::c10::Device {};

void reportMemoryUsageToProfiler(void* address, long bytes, size_t allocated, size_t reserved, Device device);
void reportOutOfMemoryToProfiler(long bytes, size_t allocated, size_t reserved, Device device);

}  // namespace c10
