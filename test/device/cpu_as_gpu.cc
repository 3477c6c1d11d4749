// Preloaded ahead of memvigil, this makes PyTorch report its CPU tensors, and passes them off as device 0's.
// So real training, which no fake GPU can run, drives the allocator hook.

#include "fake_torch.h"
#include "glibc_dlsym.h"

namespace c10 {

bool memoryProfilingEnabled() { return true; }

void reportMemoryUsageToProfiler(void* address, long bytes, size_t allocated, size_t /*reserved*/,
                                 Device /*cpu*/) {
  static const auto hook = reinterpret_cast<decltype(&reportMemoryUsageToProfiler)>(
      glibc_dlsym(RTLD_NEXT, "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"));
  hook(address, bytes, allocated, allocated, {{memvigil::c10::kCuda, 0}});
}

}  // namespace c10
