#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>

#include "base/sync.h"
#include "runtime/service_thread.h"

namespace memvigil {

// A bounded queue for work that may block, so that neither the job nor detection waits. Tasks run one at a
// time and in order: on a thread of its own once that is started, else on its substitute, else in flush().
class WorkQueue {
 public:
  WorkQueue(const char* name, Descriptors descriptors, size_t capacity);

  bool start() { return thread_.start(); }
  // A thread that is woken for each task, and then calls run_pending().
  void set_substitute(ServiceThread& thread) { substitute_ = &thread; }

  // False if the queue is full, and the task was dropped.
  bool post(std::function<void()> task);
  // For the rare task that may be neither dropped nor kept waiting.
  void post_first(std::function<void()> task);
  // Does nothing if the queue has its own thread.
  void run_pending();
  // Waits for the tasks posted so far.
  bool flush(double seconds);

  bool has_thread() const { return thread_.is_running(); }
  bool is_idle() const { return finished_ == posted_; }
  bool is_calling_thread() const { return thread_.is_calling_thread(); }
  int64_t dropped() const { return dropped_; }

 private:
  ServiceThread* server();
  bool run_next(bool is_nested = false);

  size_t capacity_;
  Mutex mutex_;
  std::deque<std::function<void()>> tasks_;
  std::atomic<bool> is_running_task_ = false;
  std::atomic<int64_t> posted_ = 0;
  std::atomic<int64_t> finished_ = 0;
  std::atomic<int64_t> dropped_ = 0;
  Notifier progress_;
  ServiceThread thread_;
  ServiceThread* substitute_ = nullptr;
};

}  // namespace memvigil
