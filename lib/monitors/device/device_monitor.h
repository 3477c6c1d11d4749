#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <vector>

#include "detect/device_shortage.h"
#include "intake/device_events.h"
#include "monitors/device/deferred_refusals.h"
#include "monitors/monitor.h"
#include "monitors/request/request_monitor.h"
#include "runtime/work_queue.h"
#include "track/device_memory.h"

namespace memvigil {

// Keeps each device's budget and series up to date, and explains its refusals.
class DeviceMonitor : public Monitor {
 public:
  DeviceMonitor(MonitorContext& context, RequestMonitor& requests, PeakReader& peaks)
      : context_(context), requests_(requests), peaks_(peaks) {}

  void review() override;
  void conclude() override;

  // Returns whether there is news to write.
  bool report(RefusalScene scene);
  bool is_for_workspace(const RefusalScene& scene);
  void defer(RefusalScene scene);
  void drop_superseded(const DeviceRefusal& verdict) { deferred_.drop_superseded(verdict); }

  // Any thread of the job's may call these.
  void introduce(Domain device, const DeviceFacts& facts);
  void ask_driver(void (*ask)(Domain), Domain device);
  int64_t capacity(Domain device) const { return devices_[device.ordinal()].capacity; }
  std::optional<RefusalScene> take_deferred(uint64_t ticket) { return deferred_.take(ticket); }

 private:
  struct Device {
    DeviceFacts facts;
    std::atomic<int64_t> capacity = 0;     // set after the facts
    DeviceUsage at_last_reading;           // of NVML
    std::optional<int64_t> first_context;  // once training had begun
    std::optional<int64_t> within_reach;   // what it held and was free, when the driver last refused
  };

  bool is_unified(Domain device) const {
    return capacity(device) > 0 && devices_[device.ordinal()].facts.is_unified;
  }
  void read_sharing(Domain device);
  DeviceUsage complete(Domain device, DeviceUsage usage);
  std::optional<int64_t> free_ram(Domain device) const;
  void publish(Domain device);
  std::optional<int64_t> room_short_of_pools_limit(const RefusalScene& scene);
  void explain_by_peak(Finding& finding, const RefusalScene& scene, const DeviceShortage& shortage,
                       ShortageCause cause);
  DeviceShortage measure(const RefusalScene& scene, std::span<const Site> sites);

  MonitorContext& context_;
  RequestMonitor& requests_;
  PeakReader& peaks_;
  std::array<Device, Domain::kMaxDevices> devices_;
  DeferredRefusals deferred_;
  double nvml_due_ = 0;
  std::atomic<bool> has_devices_ = false;
  Mutex sharing_mutex_;
  WorkQueue nvml_queue_{"memvigil-nvml", Descriptors::kShared, size_t{2} * Domain::kMaxDevices};
};

}  // namespace memvigil
