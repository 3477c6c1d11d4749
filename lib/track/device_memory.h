#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "track/device_ledger.h"
#include "track/site_table.h"
#include "track/tensor_sampler.h"

namespace memvigil {

// One allocation or free within a framework's cache, and the cache's totals after it.
struct TensorReport {
  Domain domain;
  uint64_t address = 0;
  int64_t bytes = 0;  // negative for a free
  int64_t live = 0;
  int64_t reserved = 0;
  bool follows_driver_call = false;  // so it may lie in a new segment
};

// A framework's cache, as its own statistics give it. 0 is unknown.
struct PoolReading {
  std::string allocator;
  int64_t live = 0;
  int64_t reserved = 0;
  int64_t limit = 0;
};

struct DeviceTotals {
  int64_t live = 0;  // without managed memory, which takes no fixed room on the device
  int64_t idle = 0;  // cached by a framework and unused
  int64_t managed = 0;
  PoolReading pool;
};

// Device and pinned memory, as live bytes in the site table. Where a framework caches, its tensors are
// counted in place of its segments. Not thread-safe, apart from the ticks.
class DeviceMemory {
 public:
  explicit DeviceMemory(SiteTable& sites);

  static DeviceLedger::Tick now() { return ticks_.load(); }
  static DeviceLedger::Tick tick() { return ++ticks_; }

  // Charges the stack. Enter the result in the ledger, which settles it in the end.
  DeviceLedger::Holding charge(const StackSample& stack, Domain domain, DeviceLedger::Use use, int64_t bytes);
  DeviceLedger& ledger() { return ledger_; }

  // Returns a weight above 0 if the tensor's stack is wanted, for attribute_tensor().
  int64_t report_tensor(const TensorReport& report);
  void attribute_tensor(const TensorReport& report, int64_t weight, const StackSample& stack);
  bool reports_tensors(Domain domain) const;
  // Ignored where the hooks see more.
  void report_pool(Domain domain, const PoolReading& reading);

  // The driver's own pools, for stream-ordered allocations.
  void note_pool(uint64_t pool, Domain domain) { pools_[pool] = domain; }
  void forget_pool(uint64_t pool) { pools_.erase(pool); }
  std::vector<uint64_t> pools(Domain domain) const;

  DeviceTotals totals(Domain domain) const;
  // The line that last made a framework take more from the driver.
  std::optional<LineId> line_growing_cache(Domain domain) const;
  // Adds the floor of each cache's idle bytes, and starts a new one.
  void observe(Observation& observation);

  // A forked child has none of its parent's CUDA memory.
  void clear();

 private:
  struct Cache {
    PoolReading reading;
    int64_t segments = 0;  // what the ledger had of the cache at that reading
    int64_t idle_floor = 0;
    std::optional<LineId> growing_line;
    std::unique_ptr<TensorSampler> sampler;  // once a tensor has been reported
    std::unordered_map<uint64_t, Charge> attributed;
  };

  void settle(const DeviceLedger::Holding& holding);
  Cache& cache_of(Domain domain);
  int64_t idle_bytes(Domain domain) const;
  void set_levels(Domain domain, int64_t live, int64_t reserved);

  static inline constinit std::atomic<DeviceLedger::Tick> ticks_{0};

  SiteTable& sites_;
  DeviceLedger ledger_;
  std::optional<LineId> last_settled_;
  std::array<std::unique_ptr<Cache>, Domain::kCount> caches_;
  std::map<uint64_t, Domain> pools_;
};

}  // namespace memvigil
