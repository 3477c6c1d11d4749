#include "device/refusal.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "base/text.h"
#include "device/driver.h"
#include "intake/device_events.h"
#include "intake/host_limit.h"
#include "stack/modules.h"
#include "track/tracker.h"

namespace memvigil::device {
namespace {

constexpr std::string_view kPyTorchAllocator = "/libc10_cuda";
// These free their cache, or ask for less, and try again.
constexpr std::array<std::string_view, 5> kRetryingAllocators{
    kPyTorchAllocator, "/xla_cuda_plugin", "/jaxlib/", "/libtensorflow_", "/cupy/cuda/memory"};

std::string_view calling_allocator() {
  NativeTrace trace;
  capture_native_trace(trace);
  for (const Module& module : read_loaded_modules()) {
    for (const std::string_view allocator : kRetryingAllocators) {
      const auto holds = [&](uintptr_t address) { return module.holds(address); };
      if (contains(module.path, allocator) && std::ranges::any_of(trace.frames(), holds)) return allocator;
    }
  }
  return {};
}

DeviceRefusal describe_refusal(Domain domain, uint64_t bytes) {
  const std::vector<cuda::Handle> pools = LockedTracker()->devices.pools(domain);
  return {domain, bytes, free_bytes(domain), idle_pool_bytes(pools)};
}

}  // namespace

bool announce_if_oversized(const Request& request) {
  if (!request.bounded || !request.domain) return false;
  if (!request.domain->is_device()) return report_if_beyond_host(*request.domain, request.bytes);
  if (!exceeds_device(*request.domain, request.bytes) || !calling_allocator().empty()) return false;
  report_refusal(*request.domain, request.bytes);
  return true;
}

void judge_refusal(const Request& request) {
  if (!request.domain) return;
  if (!request.domain->is_device()) return report_failed(*request.domain, request.bytes);
  const std::string_view allocator = calling_allocator();
  if (allocator.empty()) return report_refusal(*request.domain, request.bytes);
  // PyTorch's own allocator says when it gives up. Its cudaMallocAsync back end reports nothing.
  if (allocator == kPyTorchAllocator && LockedTracker()->devices.reports_tensors(*request.domain)) return;
  defer_device_refusal(describe_refusal(*request.domain, request.bytes));
}

void report_refusal(Domain domain, uint64_t bytes) { report_device_refusal(describe_refusal(domain, bytes)); }

}  // namespace memvigil::device
