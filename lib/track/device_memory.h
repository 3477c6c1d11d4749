#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "model/device.h"
#include "track/cache_segments.h"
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
  bool in_capture = false;  // so a new segment is a graph's own
};

// A framework's cache, as its own statistics give it. 0 is unknown.
struct PoolReading {
  std::string allocator;
  int64_t live = 0;
  int64_t reserved = 0;
  int64_t limit = 0;
};

struct DeviceTotals {
  DeviceUsage usage;
  PoolReading pool;
  int64_t empty_segments = 0;  // the part of the reusable bytes that is known to be so
  // Of the idle cache, what has been out of reach for a whole step.
  int64_t always_stranded = 0;
  int64_t always_private = 0;
  int64_t temporaries = 0;  // what a polled pool's steps take beyond its live bytes
};

// Device and pinned memory, as live bytes in the site table. Where a framework caches, its tensors are
// counted in place of its segments. Not thread-safe, apart from the ticks.
class DeviceMemory final : DeviceLedger::Observer {
 public:
  explicit DeviceMemory(SiteTable& sites) : sites_(sites), ledger_(*this) {}

  static DeviceLedger::Tick now() { return ticks_.load(); }
  static DeviceLedger::Tick tick() { return ++ticks_; }

  // Charges the stack. Enter the result in the ledger, which settles it in the end.
  DeviceLedger::Holding charge(const StackSample& stack, Domain domain, DeviceLedger::Use use, int64_t bytes);
  DeviceLedger& ledger() { return ledger_; }
  // Memory that is mapped where a cache's segment lay is that segment again.
  void map(DeviceRange range, uint64_t handle);
  void forget_addresses(DeviceRange range);

  // Returns a weight above 0 if the tensor's stack is wanted, for attribute_tensor().
  int64_t report_tensor(const TensorReport& report);
  void attribute_tensor(const TensorReport& report, int64_t weight, const StackSample& stack);
  bool reports_tensors(Domain domain) const;
  // Ignored where the hooks see more.
  void report_pool(Domain domain, const PoolReading& reading);
  // The most that the pool has ever had in use. It follows report_pool().
  void report_pool_peak(Domain domain, int64_t peak);

  // The driver's own pools, for stream-ordered allocations. Returns whether it is time to ask for its size.
  bool note_driver_pool(uint64_t pool, Domain domain, double seconds);
  void set_driver_pool_size(uint64_t pool, int64_t reserved);
  void forget_driver_pool(uint64_t pool) { driver_pools_.erase(pool); }
  std::vector<uint64_t> driver_pools(Domain domain) const;

  DeviceTotals totals(Domain domain) const;
  // The most live bytes since the last call.
  int64_t take_peak(Domain domain) { return std::exchange(peaks_[domain.index()], live_bytes(domain)); }
  // The line that last made a framework take more from the driver.
  std::optional<LineId> line_growing_cache(Domain domain) const;
  // Adds the floor of each cache's stranded bytes.
  void observe(Observation& observation);

  // A forked child has none of its parent's CUDA memory.
  void clear();

 private:
  // The least that a figure has been since the step before this one began.
  struct StepFloor {
    int64_t this_step = 0;
    int64_t last_step = 0;

    void lower_to(int64_t value) { this_step = std::min(this_step, value); }
    void end_step(int64_t value) { last_step = std::exchange(this_step, value); }
    int64_t value() const { return std::min(last_step, this_step); }
  };

  struct Cache {
    PoolReading reading;
    CacheSegments segments;
    int64_t counted = 0;        // its part of the site table's total
    int64_t idle_unplaced = 0;  // in no segment that is known
    StepFloor stranded;
    StepFloor private_pools;
    int64_t polled_peak = 0;
    int64_t live_at_poll_before = 0;
    int64_t temporaries = 0;
    std::optional<LineId> growing_line;
    std::unique_ptr<TensorSampler> sampler;  // once a tensor has been reported
    std::unordered_map<uint64_t, Charge> attributed;
  };

  struct DriverPool {
    Domain domain;
    int64_t reserved = 0;
    double read_at = 0;
  };

  void on_settled(const DeviceLedger::Holding& holding) override;
  void on_segment_freed(Domain device, DeviceRange range) override;
  void on_segment_unmapped(Domain device, DeviceRange range) override;

  Cache& cache_of(Domain domain);
  Cache& add_cache(Domain domain);
  int64_t live_bytes(Domain domain) const;
  int64_t reserved_by_driver(Domain domain) const;
  void begin_tensors(Cache& cache, const TensorReport& first);
  void adopt_segments(Cache& cache, DeviceRange tensor, bool in_capture);
  void set_levels(Domain domain, int64_t live, int64_t reserved);
  void recount(Domain domain);
  void note_peak(Domain domain);

  static inline constinit std::atomic<DeviceLedger::Tick> ticks_{0};

  SiteTable& sites_;
  std::array<std::unique_ptr<Cache>, Domain::kCount> caches_;
  std::array<int64_t, Domain::kCount> peaks_{};
  std::map<uint64_t, DriverPool> driver_pools_;
  std::optional<LineId> last_settled_;
  bool has_steps_ = false;
  bool has_inherited_cache_ = false;  // whose reports would give the parent's totals
  DeviceLedger ledger_;               // last, since it tells of what it still holds as it ends
};

}  // namespace memvigil
