#include "intake/block_tracking.h"

#include <atomic>

#include "intake/host_limit.h"
#include "intake/main_thread_errand.h"
#include "intake/object_sampling.h"
#include "intake/watch_request.h"
#include "runtime/process_state.h"
#include "stack/python_frames.h"

namespace memvigil {
namespace {

// Every `sh` and `ls` under a job has the library too. Those that stay young and small read no limit,
// start no thread and write no file.
constexpr double kAgeWorthWatching = 1.5;

// Filling a dangerous block may be the end, so the record gets a head start. A request waits 10 ms at most.
constexpr double kHeadStart = 0.005;

constinit std::atomic<int64_t> burst_level = kSizeWorthChecking;
constinit std::atomic<int64_t> dangerous_block = 0;

// A process that has stalled allocates no more, and would never come of age.
bool is_worth_watching() {
  return process_age() >= kAgeWorthWatching ||
         (settings().stall_after && calling_python_thread().state != nullptr);
}

bool is_burst(int64_t live) {
  if (live <= burst_level.load(std::memory_order_relaxed)) return false;
  if (!intake_listener().is_watching()) {
    if (live < size_worth_checking()) return false;
    const int64_t limit = host_limit();
    dangerous_block = limit / 4;
    if (live < limit / 8) {
      burst_level = limit / 8;
      return false;
    }
  }
  burst_level = INT64_MAX;  // until the sites have been recorded
  return true;
}

}  // namespace

void after_tracking(const StackSample& stack, int64_t live_bytes, int64_t block_bytes) {
  check_rlimits(block_bytes);
  serve_object_sampling();
  run_errand_if_main_thread();
  if (!is_interposed()) return;
  const bool bursts = is_burst(live_bytes);
  if (bursts || intake_listener().is_watching() || is_worth_watching())
    request_threads_from_allocator(Threads::kOne, stack);
  if (bursts && owns_process_state())
    intake_listener().on_burst(block_bytes < dangerous_block ? 0 : kHeadStart);
}

void record_before_use() {
  if (!owns_process_state() || !is_interposed()) return;
  request_threads_from_allocator(Threads::kOne, StackSample());
  intake_listener().on_burst(0.5);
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
