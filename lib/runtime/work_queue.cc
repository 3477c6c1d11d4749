#include "runtime/work_queue.h"

#include <mutex>

namespace memvigil {

WorkQueue::WorkQueue(const char* name, Descriptors descriptors, size_t capacity)
    : capacity_(capacity), thread_(name, descriptors, [this] { return run_next() ? 0.0 : 3600.0; }) {}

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
  thread_.wake();
  return true;
}

bool WorkQueue::run_next() {
  std::function<void()> task;
  {
    const std::lock_guard lock(mutex_);
    if (tasks_.empty()) return false;
    task = std::move(tasks_.front());
    tasks_.pop_front();
  }
  task();
  ++finished_;
  progress_.notify();
  return true;
}

bool WorkQueue::flush(double seconds) {
  if (thread_.is_running() && !thread_.is_calling_thread()) {
    return progress_.wait_until([this, goal = posted_.load()] { return finished_ >= goal; }, seconds);
  }
  while (run_next()) {
  }
  return true;
}

}  // namespace memvigil
