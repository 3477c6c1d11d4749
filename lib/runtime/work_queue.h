#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>

#include "base/sync.h"
#include "runtime/service_thread.h"

namespace memvigil {

// A bounded queue with a thread of its own, for work that may block: neither the job nor detection waits.
class WorkQueue {
 public:
  WorkQueue(const char* name, Descriptors descriptors, size_t capacity);

  // Call from a thread of the job's.
  bool start() { return thread_.start(); }
  // False if the queue is full, and the task was dropped.
  bool post(std::function<void()> task);
  // Waits for the tasks posted so far. Without a thread, runs them here.
  bool flush(double seconds);

  bool is_idle() const { return finished_ == posted_; }
  bool is_calling_thread() const { return thread_.is_calling_thread(); }
  int64_t dropped() const { return dropped_; }

 private:
  bool run_next();

  size_t capacity_;
  Mutex mutex_;
  std::deque<std::function<void()>> tasks_;
  std::atomic<int64_t> posted_ = 0;
  std::atomic<int64_t> finished_ = 0;
  std::atomic<int64_t> dropped_ = 0;
  Notifier progress_;
  ServiceThread thread_;
};

}  // namespace memvigil
