// A libnvidia-ml.so.1 for the fake driver's GPUs. Like the real one, it ignores CUDA_VISIBLE_DEVICES, and
// inside a container it gives process ids that mean nothing there.

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <string_view>

#include "fake_gpu.h"

namespace {

constexpr int kNotFound = 6;
constexpr int kInsufficientSize = 7;
constexpr unsigned kNeighbours = 40;  // more than a first guess leaves room for

struct Gpu {
  int index;
  std::string_view uuid;
};

constexpr Gpu kGpus[kFakeGpus]{{0, "GPU-000f1e2d-3c4b-5a69-7887-96a5b4c3d2e1"},
                               {1, "MIG-01101f2e-3d4c-5b6a-7988-97a6b5c4d3e2"}};

std::atomic<bool> is_being_read = false;

}  // namespace

struct Process {
  unsigned pid;
  unsigned long long bytes;
  unsigned instances[2];
};

extern "C" {

bool fakeNvmlIsBeingRead() { return is_being_read; }

int nvmlInit_v2() {
  std::atexit([] { is_being_read ? std::abort() : void(); });
  while (std::getenv("FAKE_NVML_HANGS") != nullptr) sleep(1);
  return 0;
}

int nvmlDeviceGetHandleByUUID(const char* uuid, const Gpu** found) {
  for (const Gpu& gpu : kGpus) {
    if (gpu.uuid != uuid) continue;
    *found = &gpu;
    return 0;
  }
  return kNotFound;
}

int nvmlDeviceGetMemoryInfo(const Gpu* gpu, unsigned long long* total_free_used) {
  is_being_read = true;
  if (std::getenv("FAKE_NVML_IS_SLOW") != nullptr) usleep(200'000);
  is_being_read = false;
  total_free_used[0] = fakeCapacity();
  total_free_used[2] = fakeProcessBytes(gpu->index) + fakeNeighbourBytes(gpu->index);
  total_free_used[1] = total_free_used[0] - total_free_used[2];
  return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v2(const Gpu* gpu, unsigned* count, Process* processes) {
  const unsigned room = *count;
  const size_t theirs = fakeNeighbourBytes(gpu->index);
  *count = theirs > 0 ? 1 + kNeighbours : 1;
  if (room < *count) return kInsufficientSize;
  processes[0] = {std::getenv("FAKE_CONTAINER") != nullptr ? 77777U : getpid(), fakeProcessBytes(gpu->index)};
  for (unsigned index = 1; index < *count; ++index)
    processes[index] = {4000000 + index, index == 1 ? theirs : 0};
  return 0;
}

// PyTorch needs these to exist.
int nvmlDeviceGetHandleByPciBusId_v2() { return 0; }
int nvmlDeviceGetComputeRunningProcesses(const Gpu* /*gpu*/, unsigned* count) {
  return static_cast<int>(*count = 0);
}
int nvmlDeviceGetNvLinkRemoteDeviceType() { return kNotFound; }
int nvmlDeviceGetNvLinkRemotePciInfo_v2() { return kNotFound; }
int nvmlSystemGetCudaDriverVersion_v2() { return kNotFound; }
}
