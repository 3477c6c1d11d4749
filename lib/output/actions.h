#pragma once

#include <atomic>
#include <string>

#include "model/process.h"
#include "runtime/work_queue.h"

namespace memvigil {

class Journal;

// What the user has asked to be done about findings: --signal and --exec. Nothing here holds up detection.
class Actions {
 public:
  explicit Actions(Journal& journal) : journal_(journal) {}

  // Call from a thread of the job's.
  void start();
  void act_on(const Finding& finding, bool in_worker);
  // For a process that may not live another moment.
  void wait_until_started(double seconds);
  // Commands that take longer go on without the job.
  void finish(double seconds);

 private:
  void send_signal(int pid);
  void run_command(const Finding& finding);

  Journal& journal_;
  std::atomic<bool> has_thread_ = false;
  std::atomic<int> waiting_ = 0;
  Notifier started_;
  WorkQueue queue_{"memvigil-exec", Descriptors::kOwn, 16};
};

// Whether --fail-on names a finding that is active in this process, or in one that it started.
bool has_failed(Journal& journal);

}  // namespace memvigil
