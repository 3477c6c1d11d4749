#include "base/sync.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <stdexcept>

namespace memvigil {
namespace {

void futex_wait(std::atomic<uint32_t>& word, uint32_t expected, double seconds) {
  const auto nanoseconds = static_cast<int64_t>(std::min(seconds, 3600.0) * 1e9);
  const timespec timeout{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  // Freeing a string takes a lock, and can come between a failed call and the reading of its errno.
  const int saved_errno = errno;
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, expected, &timeout, nullptr, 0);
  errno = saved_errno;
}

void futex_wake(std::atomic<uint32_t>& word, int waiters) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, waiters, nullptr, nullptr, 0);
}

}  // namespace

void Mutex::lock_slowly() {
  if (!try_lock_for(10)) throw std::runtime_error("one of its locks was never released");
}

bool Mutex::try_lock_for(double seconds) {
  if (try_lock()) return true;
  constexpr double kSlice = 0.05;
  while (state_.exchange(kContended, std::memory_order_acquire) != kFree) {
    if (!(seconds > 0)) return false;
    const double start = monotonic_seconds();
    futex_wait(state_, kContended, std::min(kSlice, seconds));
    seconds -= std::min(monotonic_seconds() - start, 2 * kSlice);
  }
  return true;
}

void Mutex::wake_a_waiter() { futex_wake(state_, 1); }

void Notifier::wait(uint32_t ticket, double seconds) { futex_wait(count_, ticket, seconds); }

void Notifier::notify() {
  ++count_;
  futex_wake(count_, INT_MAX);
}

}  // namespace memvigil
