#pragma once

#include <atomic>
#include <functional>

#include "intake/listener.h"
#include "monitors/code_reader.h"
#include "output/outputs.h"
#include "runtime/service_thread.h"

namespace memvigil {

// The watch thread and the queues' threads: how many of them a process gets, and who does a missing one's
// work.
class ThreadSet {
 public:
  ThreadSet(Outputs& outputs, CodeReader& code, std::function<double()> watch_round);

  bool lacks(Threads least) const;
  void start(Threads least);
  bool pause();
  bool is_paused() const { return paused_ != Threads::kNone; }
  // Whether the watch thread hangs on a disk, in the work of a queue that has no thread.
  bool is_held_up() const;

  // For the watch thread, without the watcher's lock.
  void serve_queues_without_threads();

  ServiceThread& watch_thread() { return watch_thread_; }

 private:
  void start_more(Threads least);
  bool start_queue_threads();
  void warn_once(const std::string& cause);

  Outputs& outputs_;
  CodeReader& code_;
  ServiceThread watch_thread_;
  std::atomic<Threads> asked_for_ = Threads::kNone;
  std::atomic<Threads> paused_ = Threads::kNone;
  std::atomic<bool> needs_log_thread_ = false;
  std::atomic<bool> is_ready_for_last_thread_ = false;
};

}  // namespace memvigil
