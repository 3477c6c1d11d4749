// libc10 with no profiler running.

#include "fake_torch.h"

void c10::reportMemoryUsageToProfiler(void*, long, size_t, size_t, Device) {}
void c10::reportOutOfMemoryToProfiler(long, size_t, size_t, Device) {}

// As PyTorch does for cuDNN: it halves the workspace until that fits in `room`, or would be under `least`.
extern "C" void fake_cudnn_convolution(long workspace, long least, long room) {
  constexpr c10::Device kDevice{{memvigil::c10::kCuda, 0}};
  static char tensor = 0;
  const auto use_tensor = [&](long bytes) {
    c10::reportMemoryUsageToProfiler(&tensor, bytes, bytes, room, kDevice);
    c10::reportMemoryUsageToProfiler(&tensor, -bytes, 0, room, kDevice);
  };
  use_tensor(512);
  for (; workspace >= least; workspace /= 2) {
    if (workspace <= room) return use_tensor(workspace);
    c10::reportOutOfMemoryToProfiler(workspace, 0, room, kDevice);
  }
}
