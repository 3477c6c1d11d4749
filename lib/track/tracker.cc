#include "track/tracker.h"

#include "base/fork_reset.h"

namespace memvigil {
namespace {

constinit Mutex tracker_mutex;
constinit Tracker* process_tracker = nullptr;

}  // namespace

LockedTracker::LockedTracker() : lock_(tracker_mutex) {
  if (process_tracker == nullptr) process_tracker = new Tracker;
}

Tracker* LockedTracker::operator->() const { return process_tracker; }

// A child keeps its parent's samples, unless another thread was changing them at the fork.
[[gnu::init_priority(ForkReset::kPriority)]] static const ForkReset tracker_reset([] {
  if (!tracker_mutex.reset_after_fork()) {
    if (process_tracker == nullptr) return;
    process_tracker->devices.clear();
    process_tracker->sites.note_fork();
    return;
  }
  process_tracker = nullptr;
  forget_heap_samples();
});

}  // namespace memvigil
