// A libnvidia-ml.so.1 for the fake driver's GPUs. Like the real one, it ignores CUDA_VISIBLE_DEVICES, and
// inside a container it gives process ids that mean nothing there. With $FAKE_MPS, this process is a client
// of a server.

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <numeric>
#include <string_view>

#include "fake_gpu.h"

namespace {

constexpr int kNotSupported = 3;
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
std::atomic<int> lookups = 0;

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

}  // namespace

struct Process {
  unsigned pid;
  unsigned long long bytes;
  unsigned instances[2];
};

static Process own_entry(const Gpu* gpu) {
  return {is_set("FAKE_CONTAINER") ? 77777U : getpid(), fakeProcessBytes(gpu->index)};
}

extern "C" {

bool fakeNvmlIsBeingRead() { return is_being_read; }
int fakeNvmlLookups() { return lookups; }

int nvmlInit_v2() {
  std::atexit([] { is_being_read ? std::abort() : void(); });
  while (is_set("FAKE_NVML_HANGS")) sleep(1);
  return 0;
}

int nvmlDeviceGetHandleByUUID(const char* uuid, const Gpu** found) {
  ++lookups;
  for (const Gpu& gpu : kGpus) {
    if (gpu.uuid != uuid) continue;
    *found = &gpu;
    return 0;
  }
  return kNotFound;
}

int nvmlDeviceGetMemoryInfo(const Gpu* gpu, unsigned long long* total_free_used) {
  if (is_set("FAKE_UNIFIED")) return kNotSupported;
  is_being_read = true;
  if (is_set("FAKE_NVML_IS_SLOW")) usleep(200'000);
  is_being_read = false;
  total_free_used[0] = fakeCapacity();
  int pids[kFakeSharers];
  size_t shared[kFakeSharers];
  total_free_used[2] = std::accumulate(shared, shared + fakeSharers(gpu->index, pids, shared), size_t{0}) +
                       fakeProcessBytes(gpu->index) + fakeNeighbourBytes(gpu->index) +
                       fakeResidentManagedBytes(gpu->index);
  total_free_used[1] = total_free_used[0] - total_free_used[2];
  return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v2(const Gpu* gpu, unsigned* count, Process* processes) {
  const unsigned room = *count;
  const size_t theirs = fakeNeighbourBytes(gpu->index);
  *count = theirs > 0 ? 1 + kNeighbours : 1;
  if (room < *count) return kInsufficientSize;
  processes[0] = is_set("FAKE_MPS") ? Process{3999999, 0} : own_entry(gpu);
  for (unsigned index = 1; index < *count; ++index)
    processes[index] = {4000000 + index, index == 1 ? theirs : 0};
  int pids[kFakeSharers];
  size_t shared[kFakeSharers];
  for (int index = fakeSharers(gpu->index, pids, shared); index-- > 0 && *count < room;)
    processes[(*count)++] = {static_cast<unsigned>(pids[index]), shared[index]};
  return 0;
}

int nvmlDeviceGetMPSComputeRunningProcesses_v2(const Gpu* gpu, unsigned* count, Process* processes) {
  *count = is_set("FAKE_MPS") ? 1 : 0;
  processes[0] = own_entry(gpu);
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
