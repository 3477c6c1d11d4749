#pragma once

#include <mutex>

#include "base/sync.h"
#include "track/device_memory.h"
#include "track/heap_samples.h"
#include "track/mappings.h"
#include "track/site_table.h"

namespace memvigil {

// All that is known of the process's live memory.
struct Tracker {
  SiteTable sites;
  HeapSamples heap{sites};
  Mappings mappings{sites};
  DeviceMemory devices{sites};
};

// The process's tracker, locked for this object's lifetime. Hold it briefly: allocating threads wait for
// it. Capture a StackSample before, and never call the job's allocator or the loader meanwhile.
class LockedTracker {
 public:
  LockedTracker();
  Tracker* operator->() const;

 private:
  std::lock_guard<Mutex> lock_;
};

}  // namespace memvigil
