#pragma once

#include <atomic>
#include <cstdint>

#include "base/clock.h"

// Locks for code that a job may fork, suspend or jump out of at any moment. No wait lasts for ever.
namespace memvigil {

class Mutex {
 public:
  // Throws if the holder seems gone, as after a raw clone(): better a passive watchdog than a hung job.
  void lock() {
    if (!try_lock()) lock_slowly();
  }
  // Time for which the whole process is suspended does not count.
  bool try_lock_for(double seconds);
  bool try_lock() {
    uint32_t expected = kFree;
    return state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire);
  }
  void unlock() {
    if (state_.exchange(kFree, std::memory_order_release) == kContended) wake_a_waiter();
  }

  // For a forked child. Frees the lock, and tells whether it was held, so that its data may be torn.
  bool reset_after_fork() { return state_.exchange(kFree) != kFree; }

 private:
  enum : uint32_t { kFree, kHeld, kContended };

  void lock_slowly();
  void wake_a_waiter();

  std::atomic<uint32_t> state_ = kFree;
};

// Read the ticket, check the condition, then wait on the ticket: no notification is missed.
class Notifier {
 public:
  uint32_t ticket() const { return count_.load(); }
  void wait(uint32_t ticket, double seconds);
  void notify();

  // Returns whether the condition came true in time.
  template <typename Condition>
  bool wait_until(Condition condition, double seconds) {
    const double deadline = monotonic_seconds() + seconds;
    while (true) {
      const uint32_t seen = ticket();
      if (condition()) return true;
      const double left = deadline - monotonic_seconds();
      if (!(left > 0)) return false;
      wait(seen, left);
    }
  }

 private:
  std::atomic<uint32_t> count_ = 0;
};

}  // namespace memvigil
