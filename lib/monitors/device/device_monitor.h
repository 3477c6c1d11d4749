#pragma once

#include <array>
#include <atomic>
#include <map>
#include <optional>
#include <vector>

#include "detect/device_shortage.h"
#include "intake/device_events.h"
#include "monitors/monitor.h"
#include "monitors/request/request_monitor.h"
#include "runtime/work_queue.h"
#include "track/device_memory.h"

namespace memvigil {

// How things stood at a refusal. By the time it is reported, the job may have freed everything.
struct RefusalScene {
  RefusalScene(const DeviceRefusal& refused, const StackSample& stack);

  DeviceRefusal refusal;
  uint64_t stack_key = 0;
  Trace trace;
  DeviceTotals totals;
  std::vector<TracedSite> sites;
  Anatomy anatomy;
};

// Keeps each device's budget and series up to date, and explains its refusals.
class DeviceMonitor : public Monitor {
 public:
  DeviceMonitor(MonitorContext& context, RequestMonitor& requests, PeakReader& peaks)
      : context_(context), requests_(requests), peaks_(peaks) {}

  void review() override;
  void conclude() override;

  // Returns whether there is news to write.
  bool report(RefusalScene scene);
  void defer(RefusalScene scene);
  bool may_be_a_trial(const RefusalScene& scene);

  // Any thread of the job's may call these.
  void introduce(Domain device, int64_t capacity, const DeviceUuid& uuid);
  int64_t capacity(Domain device) const { return devices_[device.ordinal()].capacity; }
  void cancel_pending_failure(Domain device) {
    devices_[device.ordinal()].awaits_retry.store(false, std::memory_order_relaxed);
  }

 private:
  struct Device {
    DeviceUuid uuid{};
    std::atomic<int64_t> capacity = 0;  // set after the UUID
    std::atomic<bool> awaits_retry = false;
    bool had_managed = false;
  };

  // What NVML last said.
  struct Sharing {
    DeviceShare share;
    int64_t others = 0;
  };

  void read_sharing(Domain device);
  std::optional<Sharing> sharing_of(Domain device);
  void publish(Domain device);
  void report_deferred(double until);
  DeviceShortage measure(const RefusalScene& scene, std::span<const Site> sites);

  MonitorContext& context_;
  RequestMonitor& requests_;
  PeakReader& peaks_;
  std::array<Device, Domain::kMaxDevices> devices_;
  std::map<Domain, std::pair<double, RefusalScene>> deferred_;  // with the time it is due
  double nvml_due_ = 0;
  std::atomic<bool> has_devices_ = false;
  Mutex sharing_mutex_;
  std::map<Domain, Sharing> sharing_;
  WorkQueue nvml_queue_{"memvigil-nvml", Descriptors::kShared, Domain::kMaxDevices};
};

}  // namespace memvigil
