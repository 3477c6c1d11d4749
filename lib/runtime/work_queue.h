#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>

#include "base/sync.h"
#include "runtime/hang_watch.h"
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
  // For tasks that use a disk, before the first is posted. Each then begins with a knock at `directory`.
  void watch_for_hangs(Disk disk, std::string directory = {});

  // False if the queue is full, and the task was dropped.
  bool post(std::function<void()> task);
  // For the rare task that may be neither dropped nor kept waiting.
  void post_first(std::function<void()> task);
  // Does nothing if the queue has its own thread.
  void run_pending();
  // Waits for the tasks posted so far. A disk that hangs costs that time once, and not at each call.
  bool flush(double seconds);

  // A last task, which is prepared early so that a signal handler can ask for it, and wait for it.
  void prepare_last(std::function<void()> task) { last_ = std::move(task); }
  void run_last(double seconds);

  bool hangs() const { return hang_watch_ && hang_watch_->hangs(); }
  bool holds_up(const ServiceThread& thread) const {
    return hang_watch_ && is_running_task_ && hang_watch_->holds_up(thread.tid());
  }
  // The thread that runs the tasks. Null if there is none.
  ServiceThread* server();

  bool has_thread() const { return thread_.is_running(); }
  bool is_idle() const { return finished_ == posted_; }
  bool is_calling_thread() const { return thread_.is_calling_thread(); }
  int64_t dropped() const { return dropped_; }

 private:
  bool run_next(bool is_nested = false);

  size_t capacity_;
  Mutex mutex_;
  std::deque<std::function<void()>> tasks_;
  std::string directory_;
  std::function<void()> last_;
  std::atomic<bool> wants_last_ = false;
  std::optional<HangWatch> hang_watch_;
  std::atomic<bool> is_running_task_ = false;
  std::atomic<int64_t> posted_ = 0;
  std::atomic<int64_t> finished_ = 0;
  std::atomic<int64_t> dropped_ = 0;
  Notifier progress_;
  ServiceThread thread_;
  ServiceThread* substitute_ = nullptr;
};

}  // namespace memvigil
