#pragma once

#include <functional>
#include <string>

#include "runtime/work_queue.h"

namespace memvigil {

// The log, behind a queue. Any thread may call it.
class Console {
 public:
  void say(std::string lines);
  void warn(const std::string& text);
  // Ahead of all else, and even if the queue is full.
  void warn_first(const std::string& text);
  // If the queue has no thread, the lines are written here, provided that this thread can reach stderr.
  bool flush(double seconds);

  // A thread that is woken for each message while the queue has none, and then calls flush().
  void set_substitute(ServiceThread& thread) { substitute_ = &thread; }

  WorkQueue& queue() { return queue_; }

 private:
  WorkQueue queue_{"memvigil-log", Descriptors::kShared, 64};
  ServiceThread* substitute_ = nullptr;  // not the queue's, as it may be unable to reach stderr
};

}  // namespace memvigil
