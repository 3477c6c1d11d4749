#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/sync.h"
#include "intake/listener.h"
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

// The refusals that wait for a retry, by their tickets. Thread-safe.
class DeferredRefusals {
 public:
  // Of the refusals of one call, the first stands.
  void add(RefusalScene scene, double now, int64_t steps_taken);
  std::optional<RefusalScene> take(uint64_t ticket);
  // An allocator's own verdict stands for what the driver refused it.
  void drop_superseded(const DeviceRefusal& verdict);
  // Those whose retry should have come by now.
  std::vector<RefusalScene> take_overdue(double now, int64_t steps_taken);

 private:
  struct Deferred {
    RefusalScene scene;
    double due;
    int64_t steps_taken;
  };

  Mutex mutex_;
  std::map<uint64_t, Deferred> waiting_;
};

}  // namespace memvigil
