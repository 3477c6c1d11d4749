#include "probe/nvml.h"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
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

constinit Mutex nvml_in_use;
constinit std::atomic<bool> nvml_is_closed = false;
constinit std::atomic<int> nvml_user = 0;  // a pid

// Keeps exit() from running NVML's destructors under a reading.
void close_nvml() {
  nvml_is_closed = true;
  if (nvml_user == getpid() && nvml_in_use.try_lock_for(1)) nvml_in_use.unlock();
}

class Nvml {
 public:
  Nvml() : library_(dlopen("libnvidia-ml.so.1", RTLD_LAZY)) {
    if (library_ == nullptr) return;
    nvml_user = getpid();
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

std::string uuid_text(const DeviceUuid& uuid) {
  std::string text;
  for (size_t index = 0; index < uuid.size(); ++index) {
    if (index == 4 || index == 6 || index == 8 || index == 10) text += '-';
    text += hexadecimal(0x100 + uuid[index]).substr(1);
  }
  return text;
}

std::vector<DeviceUser> users_of(const Nvml& nvml, void* gpu) {
  std::vector<NvmlProcess> processes(32);
  auto count = static_cast<unsigned>(processes.size());
  const auto list = [&] {
    // Not version 3, whose records are longer in some drivers of the 535 series.
    return nvml.call("nvmlDeviceGetComputeRunningProcesses_v2", gpu, &count, processes.data());
  };
  int result = list();
  if (result == kNvmlInsufficientSize) {
    count *= 2;  // more may start meanwhile
    processes.resize(count);
    result = list();
  }
  std::vector<DeviceUser> users;
  for (unsigned index = 0; result == kNvmlSuccess && index < count; ++index) {
    const NvmlProcess& process = processes[index];
    if (process.bytes == kNvmlUnknown) continue;
    users.push_back({static_cast<int>(process.pid), static_cast<int64_t>(process.bytes)});
  }
  return users;
}

}  // namespace

std::optional<DeviceReading> read_nvml(const DeviceUuid& uuid) {
  // A child that was forked during a reading finds the lock held for ever.
  const std::unique_lock lock(nvml_in_use, std::try_to_lock);
  if (!lock || nvml_is_closed) return std::nullopt;
  static const Nvml nvml;
  if (!nvml.ready()) return std::nullopt;
  for (const char* prefix : {"GPU-", "MIG-"}) {
    void* gpu = nullptr;
    NvmlMemory memory{};
    if (nvml.call("nvmlDeviceGetHandleByUUID", cat(prefix, uuid_text(uuid)).c_str(), &gpu) == kNvmlSuccess &&
        nvml.call("nvmlDeviceGetMemoryInfo", gpu, &memory) == kNvmlSuccess) {
      return DeviceReading{static_cast<int64_t>(memory.total), static_cast<int64_t>(memory.free),
                           users_of(nvml, gpu)};
    }
  }
  return std::nullopt;
}

}  // namespace memvigil
