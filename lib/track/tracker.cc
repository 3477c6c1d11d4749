#include "track/tracker.h"

namespace memvigil {
namespace {

constinit Mutex tracker_mutex;
constinit Tracker* process_tracker = nullptr;

}  // namespace

LockedTracker::LockedTracker() : lock_(tracker_mutex) {
  if (process_tracker == nullptr) process_tracker = new Tracker;
}

Tracker* LockedTracker::operator->() const { return process_tracker; }

void reset_tracker_after_fork() {
  if (!tracker_mutex.reset_after_fork()) {
    if (process_tracker != nullptr) process_tracker->devices.clear();
    return;
  }
  process_tracker = nullptr;
  forget_heap_samples();
}

}  // namespace memvigil
