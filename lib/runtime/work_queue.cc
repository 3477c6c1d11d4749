#include "runtime/work_queue.h"

#include <algorithm>
#include <mutex>

#include "runtime/disk_probe.h"
#include "runtime/process_state.h"
#include "runtime/scoped_signal_block.h"

namespace memvigil {

WorkQueue::WorkQueue(const char* name, Descriptors descriptors, size_t capacity)
    : capacity_(capacity), thread_(name, descriptors, [this] {
        if (run_next()) return 0.0;
        return is_idle() ? 3600.0 : HangWatch::kPatience;
      }) {}

void WorkQueue::watch_for_hangs(Disk disk, std::string directory) {
  hang_watch_.emplace(disk);
  directory_ = std::move(directory);
}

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
  if (is_idle() || (hang_watch_ && !hang_watch_->may_begin())) return false;
  std::function<void()> task;
  {
    const std::lock_guard lock(mutex_);
    if (tasks_.empty() && wants_last_.exchange(false)) tasks_.push_back(last_);
    if (tasks_.empty() || (is_running_task_.exchange(true) && !is_nested)) return false;
    task = std::move(tasks_.front());
    tasks_.pop_front();
  }
  if (hang_watch_) hang_watch_->begin();
  try {
    if (!directory_.empty()) knock_at(directory_);
    task();
  } catch (const std::exception& error) {
    go_passive(error.what());
  }
  if (hang_watch_) hang_watch_->end();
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
    if (thread == nullptr && !is_idle() && !disks_answer({directory_}, HangWatch::kPatience)) return false;
    const ScopedSignalBlock signals_blocked;
    run_pending();
  }
  const auto is_done = [&] { return finished_ >= goal; };
  if (!hang_watch_) return progress_.wait_until(is_done, seconds);
  constexpr double kSlice = 0.1;
  const double deadline = monotonic_seconds() + seconds;
  while (!is_done()) {
    const double slice = std::min(deadline - monotonic_seconds(), kSlice);
    if (!(slice > 0) || hang_watch_->hangs(std::max(seconds, HangWatch::kPatience))) return false;
    if (!progress_.wait_until(is_done, slice)) hang_watch_->note_wait(slice);
  }
  return true;
}

void WorkQueue::run_last(double seconds) {
  ServiceThread* thread = server();
  if (thread == nullptr || thread->is_calling_thread()) return last_();
  const int64_t goal = ++posted_;
  wants_last_ = true;
  thread->wake();
  if (!hang_watch_ || !hang_watch_->is_overdue())
    progress_.wait_until([&] { return finished_ >= goal; }, seconds);
}

}  // namespace memvigil
