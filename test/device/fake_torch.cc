// libc10 with no profiler running.

#include "fake_torch.h"

void c10::reportMemoryUsageToProfiler(void*, long, size_t, size_t, Device) {}
void c10::reportOutOfMemoryToProfiler(long, size_t, size_t, Device) {}

namespace {

constexpr c10::Device kDevice{{memvigil::c10::kCuda, 0}};
long live_bytes = 0;
long room_bytes = 0;

struct OutOfMemory {};

class Block {
 public:
  explicit Block(long bytes) : bytes_(bytes) {
    if (live_bytes + bytes > room_bytes) {
      c10::reportOutOfMemoryToProfiler(bytes, live_bytes, room_bytes, kDevice);
      throw OutOfMemory();
    }
    report(bytes);
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() { report(-bytes_); }

 private:
  void report(long change) {
    if (change != 0)
      c10::reportMemoryUsageToProfiler(this, change, live_bytes += change, room_bytes, kDevice);
  }

  long bytes_;
};

}  // namespace

namespace at::detail {
Block empty_cuda(long bytes) { return Block(bytes); }
}  // namespace at::detail

extern "C" {

void fake_set_room(long bytes) { room_bytes = bytes; }
void fake_use_tensor(long bytes) { at::detail::empty_cuda(bytes); }

// As PyTorch does for cuDNN: it makes the output, and tries the workspaces of its plans, which end with -1.
// Returns whether one fitted.
bool fake_cudnn_convolution(long output_bytes, const long* workspaces) try {
  const Block output = at::detail::empty_cuda(output_bytes);
  for (; *workspaces >= 0; ++workspaces) {
    try {
      const Block workspace(*workspaces);
      return true;
    } catch (const OutOfMemory&) {
      continue;
    }
  }
  throw OutOfMemory();
} catch (const OutOfMemory&) {
  return false;
}
}
