#include "runtime/work_queue.h"

#include <mutex>

#include "runtime/process_state.h"
#include "runtime/scoped_signal_block.h"

namespace memvigil {

WorkQueue::WorkQueue(const char* name, Descriptors descriptors, size_t capacity)
    : capacity_(capacity), thread_(name, descriptors, [this] { return run_next() ? 0.0 : 3600.0; }) {}

ServiceThread* WorkQueue::server() {
  if (thread_.is_running()) return &thread_;
  return substitute_ != nullptr && substitute_->is_running() ? substitute_ : nullptr;
}

bool WorkQueue::post(std::function<void()> task) {
  {
    const std::lock_guard lock(mutex_);
    if (tasks_.size() >= capacity_) {
      ++dropped_;
      return false;
    }
    tasks_.push_back(std::move(task));
    ++posted_;
  }
  thread_.wake();  // it may be starting, and not yet count as running
  // The substitute runs what it posts itself at the end of its round.
  if (ServiceThread* thread = server();
      thread != nullptr && thread != &thread_ && !thread->is_calling_thread())
    thread->wake();
  return true;
}

void WorkQueue::post_first(std::function<void()> task) {
  {
    const std::lock_guard lock(mutex_);
    tasks_.push_front(std::move(task));
    ++posted_;
  }
  if (ServiceThread* thread = server()) thread->wake();
}

bool WorkQueue::run_next(bool is_nested) {
  std::function<void()> task;
  {
    const std::lock_guard lock(mutex_);
    if (tasks_.empty() || (is_running_task_.exchange(true) && !is_nested)) return false;
    task = std::move(tasks_.front());
    tasks_.pop_front();
  }
  try {
    task();
  } catch (const std::exception& error) {
    go_passive(error.what());
  }
  is_running_task_ = is_nested;
  ++finished_;
  progress_.notify();
  return true;
}

void WorkQueue::run_pending() {
  if (is_idle() || has_thread()) return;
  while (!has_thread() && run_next()) {
  }
  thread_.wake();  // in case it was started in the midst of a task
}

bool WorkQueue::flush(double seconds) {
  if (is_calling_thread()) {  // a task is ending the process
    while (run_next(true)) {
    }
    return true;
  }
  const int64_t goal = posted_;
  if (const ServiceThread* thread = server(); thread == nullptr || thread->is_calling_thread()) {
    const ScopedSignalBlock signals_blocked;
    run_pending();
  }
  return progress_.wait_until([&] { return finished_ >= goal; }, seconds);
}

}  // namespace memvigil
