#include "device/refusal.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <string_view>
#include <utility>

#include "base/text.h"
#include "device/driver.h"
#include "device/loader.h"
#include "intake/device_events.h"
#include "intake/host_limit.h"
#include "stack/loader_gate.h"
#include "stack/modules.h"
#include "track/tracker.h"

namespace memvigil::device {
namespace {

struct CachingAllocator {
  std::string_view library;
  Retry retry;
};

constexpr std::string_view kPyTorchAllocator = "/libc10_cuda";
constexpr std::array<CachingAllocator, 5> kCachingAllocators{{{kPyTorchAllocator, Retry::kByAllocator},
                                                              {"/cupy/cuda/memory", Retry::kByAllocator},
                                                              {"/xla_cuda_plugin", Retry::kFromPool},
                                                              {"/jaxlib/", Retry::kFromPool},
                                                              {"/libtensorflow_", Retry::kFromPool}}};

struct AwaitedRetry {
  Retry retry;
  uint64_t ticket;
  uint64_t python_call;  // the key of its stack
  Domain device;
  uint64_t bytes;
  int (*count_exceptions_in_flight)();
};

constinit thread_local AwaitedRetry awaited __attribute__((tls_model("initial-exec"))){};

uint64_t python_call() { return hash_python_trace(calling_python_thread()); }

const CachingAllocator* calling_allocator() {
  NativeTrace trace;
  capture_native_trace(trace);
  for (const Module& module : read_loaded_modules()) {
    for (const CachingAllocator& allocator : kCachingAllocators) {
      const auto holds = [&](uintptr_t address) { return module.holds(address); };
      if (contains(module.path, allocator.library) && std::ranges::any_of(trace.frames(), holds))
        return &allocator;
    }
  }
  return nullptr;
}

// std::uncaught_exceptions() of the job's C++ runtime, which is not memvigil's.
auto find_exception_counter() -> int (*)() {
  void* runtime = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
  void* function = runtime != nullptr ? next_dlsym()(runtime, "_ZSt19uncaught_exceptionsv") : nullptr;
  if (function == nullptr) dlerror();
  return reinterpret_cast<int (*)()>(function);
}

void pass_on(DeviceRefusal refusal) {
  static constinit std::atomic<uint64_t> tickets{0};
  const std::vector<cuda::Handle> pools = LockedTracker()->devices.driver_pools(refusal.device);
  for (const cuda::Handle pool : pools) read_pool_size(pool);
  refusal.free = free_bytes(refusal.device);
  const uint64_t call = python_call();
  const bool is_same_call = awaited.retry == Retry::kByCaller || awaited.python_call == call;
  refusal.ticket = awaited.retry != Retry::kNone && is_same_call ? awaited.ticket : ++tickets;
  awaited = {report_device_refusal(refusal), refusal.ticket, call, refusal.device, refusal.bytes};
  if (awaited.retry == Retry::kByCaller) awaited.count_exceptions_in_flight = find_exception_counter();
}

}  // namespace

bool announce_if_oversized(const Request& request) {
  if (!request.bounded || !request.domain) return false;
  if (!request.domain->is_device()) return report_if_beyond_host(*request.domain, request.bytes);
  if (!exceeds_device(*request.domain, request.bytes) || calling_allocator() != nullptr) return false;
  pass_on({*request.domain, request.bytes});
  return true;
}

void judge_refusal(const Request& request) {
  if (!request.domain) return;
  if (!request.domain->is_device()) return report_failed(*request.domain, request.bytes);
  const CachingAllocator* allocator = calling_allocator();
  if (allocator == nullptr) return pass_on({*request.domain, request.bytes});
  // PyTorch's own allocator says when it gives up. Its cudaMallocAsync back end reports nothing.
  if (allocator->library == kPyTorchAllocator && LockedTracker()->devices.reports_tensors(*request.domain))
    return;
  pass_on({.device = *request.domain, .bytes = request.bytes, .retry = allocator->retry});
}

bool is_called_by_pytorchs_cache(const StackSample& stack) {
  static constinit std::atomic<const LoadedModule*> cache = nullptr;
  if (const LoaderVisit visit; cache == nullptr && visit) {
    for (const LoadedModule& module : LoadedModule::all()) {
      if (contains(module.map()->l_name, kPyTorchAllocator)) cache = new LoadedModule(module);
    }
  }
  return cache != nullptr && std::ranges::any_of(stack.native_frames(), [](uintptr_t address) {
           return cache.load()->holds(std::bit_cast<const void*>(address));
         });
}

void report_verdict_of_pytorch(Domain domain, uint64_t bytes) {
  pass_on({.device = domain, .bytes = bytes, .follows_release = true});
}

bool awaits_retry() { return awaited.retry != Retry::kNone; }

// An allocation elsewhere leaves the refusal to fall due. But a plan may need no workspace, so a convolution
// has succeeded if its thread goes on at all.
void judge_retry_by_allocation(Domain domain, uint64_t bytes) {
  if (!awaits_retry()) return;
  const AwaitedRetry over = std::exchange(awaited, {});
  // A pool that is refused asks for less.
  const bool is_same_request =
      over.device == domain && (bytes >= over.bytes || over.retry == Retry::kFromPool);
  if (over.retry == Retry::kByCaller || (is_same_request && over.python_call == python_call()))
    end_device_retry(over.ticket, true);
}

// When no plan fits, the error unwinds the convolution, which frees its output.
void judge_retry_by_free() {
  if (awaited.count_exceptions_in_flight != nullptr && awaited.count_exceptions_in_flight() > 0)
    end_device_retry(std::exchange(awaited, {}).ticket, false);
}

}  // namespace memvigil::device
