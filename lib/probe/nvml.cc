#include "probe/nvml.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>

#include "base/sync.h"
#include "base/text.h"

namespace memvigil {
namespace {

// NVML's ABI. A toolkit may lack nvml.h, and a machine the library.
constexpr int kNvmlSuccess = 0;
constexpr int kNvmlInsufficientSize = 7;
constexpr unsigned long long kNvmlUnknown = ~0ULL;

struct NvmlMemory {
  unsigned long long total;
  unsigned long long free;
  unsigned long long used;
};

struct NvmlProcess {
  unsigned pid;
  unsigned long long bytes;
  unsigned gpu_instance;
  unsigned compute_instance;
};

constexpr double kPatienceWithReading = 1;

constinit Mutex nvml_in_use;
constinit std::atomic<bool> nvml_is_closed = false;
constinit std::atomic<int> nvml_user = 0;  // a pid
constinit std::atomic<int> forks_awaited = 0;
constinit std::atomic<double> reading_began = 0;

// Once a reading has hung, nothing waits for it again.
void wait_for_reading() {
  const double left = reading_began + kPatienceWithReading - monotonic_seconds();
  if (nvml_user == getpid() && left > 0 && nvml_in_use.try_lock_for(left)) nvml_in_use.unlock();
}

// Keeps exit() from running NVML's destructors under a reading.
void close_nvml() {
  nvml_is_closed = true;
  wait_for_reading();
}

// A child may use NVML itself, as PyTorch does to count devices, and must not find its locks held.
void keep_forks_out_of_readings() {
  const auto before = [] {
    ++forks_awaited;
    wait_for_reading();
  };
  pthread_atfork(
      before, [] { --forks_awaited; }, [] { forks_awaited = 0; });
}

class Nvml {
 public:
  Nvml() : library_(dlopen("libnvidia-ml.so.1", RTLD_LAZY)) {
    if (library_ == nullptr) return;
    nvml_user = getpid();
    keep_forks_out_of_readings();
    // Handlers run newest first, and NVML may set its own as it loads and as it starts.
    std::atexit(close_nvml);
    ready_ = call("nvmlInit_v2") == kNvmlSuccess;
    std::atexit(close_nvml);
  }

  bool ready() const { return ready_; }

  template <typename... Arguments>
  int call(const char* name, Arguments... arguments) const {
    void* function = dlsym(library_, name);
    return function != nullptr ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) : -1;
  }

 private:
  void* library_;
  bool ready_ = false;
};

void add_users(const Nvml& nvml, void* gpu, const char* function, std::vector<DeviceUser>& users) {
  std::vector<NvmlProcess> processes(32);
  auto count = static_cast<unsigned>(processes.size());
  int result = nvml.call(function, gpu, &count, processes.data());
  if (result == kNvmlInsufficientSize) {
    count *= 2;  // more may start meanwhile
    processes.resize(count);
    result = nvml.call(function, gpu, &count, processes.data());
  }
  for (unsigned index = 0; result == kNvmlSuccess && index < count; ++index) {
    const DeviceUser user{static_cast<int>(processes[index].pid),
                          static_cast<int64_t>(processes[index].bytes)};
    if (processes[index].bytes != kNvmlUnknown && std::ranges::count(users, user) == 0) users.push_back(user);
  }
}

void* handle_of(const Nvml& nvml, const DeviceUuid& uuid) {
  static auto& handles = *new std::map<DeviceUuid, void*>;
  void*& gpu = handles[uuid];
  for (const char* prefix : {"GPU-", "MIG-"}) {
    if (gpu == nullptr &&
        nvml.call("nvmlDeviceGetHandleByUUID", cat(prefix, uuid_text(uuid)).c_str(), &gpu) != kNvmlSuccess)
      gpu = nullptr;
  }
  return gpu;
}

}  // namespace

std::string uuid_text(const DeviceUuid& uuid) {
  std::string text;
  for (size_t index = 0; index < uuid.size(); ++index) {
    if (index == 4 || index == 6 || index == 8 || index == 10) text += '-';
    text += hexadecimal(0x100 + uuid[index]).substr(1);
  }
  return text;
}

std::optional<DeviceReading> read_nvml(const DeviceUuid& uuid) {
  // A child that was forked during a reading that hung finds the lock held for ever.
  const std::unique_lock lock(nvml_in_use, std::try_to_lock);
  if (!lock) return std::nullopt;
  reading_began = monotonic_seconds();
  if (nvml_is_closed || forks_awaited > 0) return std::nullopt;
  static const Nvml nvml;
  void* gpu = nvml.ready() ? handle_of(nvml, uuid) : nullptr;
  if (gpu == nullptr) return std::nullopt;
  DeviceReading reading;
  // A GPU that shares the host's RAM gives only its processes.
  if (NvmlMemory memory{}; nvml.call("nvmlDeviceGetMemoryInfo", gpu, &memory) == kNvmlSuccess)
    reading = {static_cast<int64_t>(memory.total), static_cast<int64_t>(memory.free)};
  // Not version 3, whose records are longer in some drivers of the 535 series.
  add_users(nvml, gpu, "nvmlDeviceGetComputeRunningProcesses_v2", reading.users);
  add_users(nvml, gpu, "nvmlDeviceGetMPSComputeRunningProcesses_v2", reading.users);
  return reading.total_bytes > 0 || !reading.users.empty() ? std::optional(reading) : std::nullopt;
}

}  // namespace memvigil
