#pragma once

#include <cstdint>

#include "intake/listener.h"
#include "stack/trace.h"
#include "track/tracker.h"

// What heap blocks and mappings have in common. Call these within guarded().
namespace memvigil {

// Starts the watcher once the process is worth it, and has a burst recorded.
void after_tracking(const StackSample& stack, int64_t live_bytes, int64_t block_bytes);

// Captures the caller's stack, and lets `keep` store a block under its site.
template <typename Keep>
void track_block(Domain domain, Origin origin, int64_t weight, Keep keep) {
  const StackSample stack;
  int64_t live = 0;
  bool wants_look = false;
  {
    const LockedTracker tracker;
    keep(tracker, tracker->sites.find_site(stack, domain, origin));
    live = tracker->sites.live_bytes(Domain::host());
    wants_look = tracker->sites.peaks().take_wish_for_look();
  }
  if (wants_look) intake_listener().on_forward_pass();
  after_tracking(stack, live, weight);
}

// The caller's new block is beyond a limit that ends the job at a touch, so its site is written first.
void record_before_use();

// A burst can kill within one step. When live bytes pass the last high by a good part of the headroom,
// the sites are recorded at once.
void set_burst_alarm(int64_t recorded_high, int64_t headroom);
// For a forked child, whose parent's blocks are no burst.
void reset_burst_alarm();

}  // namespace memvigil
