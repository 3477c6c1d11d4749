#include "intake/block_tracking.h"

#include <atomic>

#include "agent/watcher.h"
#include "intake/host_limit.h"
#include "runtime/process_state.h"

namespace memvigil {
namespace {

// Every `sh` and `ls` under a job has the library too. Those that stay young and small read no limit,
// start no thread and write no file.
constexpr double kAgeWorthWatching = 1.5;

constinit std::atomic<int64_t> burst_level = kSizeWorthChecking;
constinit std::atomic<int64_t> dangerous_block = 0;

void handle_burst(int64_t live, int64_t block) {
  if (Watcher::if_made() == nullptr) {
    const int64_t limit = host_limit();
    dangerous_block = limit / 4;
    if (live < limit / 8) {
      burst_level = limit / 8;
      return;
    }
  }
  burst_level = INT64_MAX;  // until the sites have been recorded
  Watcher& watcher = Watcher::instance();
  watcher.start();
  if (block < dangerous_block) return watcher.note_burst();
  record_before_use();
}

}  // namespace

void after_tracking(int64_t live_bytes, int64_t block_bytes) {
  check_rlimits(block_bytes);
  // Behind an allocator of the program's own, this may be a call from within it, with its locks held.
  if (!is_interposed()) return;
  if (live_bytes > burst_level.load(std::memory_order_relaxed)) handle_burst(live_bytes, block_bytes);
  if (process_age() >= kAgeWorthWatching) Watcher::instance().start();
}

void record_before_use() {
  if (!owns_process_state() || !is_interposed()) return;
  Watcher::instance().start();
  Watcher::instance().run_locked([](Watcher& locked) { locked.write_through(0.5); });
}

void set_burst_alarm(int64_t recorded_high, int64_t headroom) {
  const int64_t margin = std::max(headroom / 4, 8 * kMiB);
  burst_level = recorded_high + margin;
  dangerous_block = margin;
}

void reset_burst_alarm() {
  const int64_t inherited = LockedTracker()->sites.live_bytes(Domain::host());
  burst_level = inherited + std::max(dangerous_block.load(), kSizeWorthChecking);
}

}  // namespace memvigil
