#pragma once

#include <atomic>
#include <csignal>
#include <cstdint>
#include <map>

#include "memvigil/memvigil.h"
#include "model/process.h"
#include "output/alert_sink.h"
#include "runtime/work_queue.h"

namespace memvigil {

// Calls the job's function with a finding in its C form, as the job's own code.
void hand_finding_to(memvigil_finding_fn function, void* context, const Finding& finding,
                     const Identity& identity);

// The job's callbacks, called one at a time on their own queue.
class Callbacks final : public AlertSink {
 public:
  explicit Callbacks(const Identity& identity) : identity_(identity) {}

  int64_t add(memvigil_finding_fn function, void* context);
  void remove(int64_t handle);
  void send(const Alert& alert) override;
  bool flush(double seconds);
  // True once for a call that has run for so long.
  bool newly_hangs(double seconds);
  int64_t dropped() const { return queue_.dropped(); }

 private:
  struct Callback {
    memvigil_finding_fn function;
    void* context;
    sigset_t blocked_signals;  // those of the thread that added it, as in a thread of the job's own making
  };

  void call(int64_t handle, const Finding& finding, const Identity& identity);

  const Identity& identity_;
  Mutex mutex_;
  std::map<int64_t, Callback> callbacks_;
  std::atomic<int64_t> running_handle_ = 0;
  std::atomic<double> running_since_ = 0;  // 0 between calls, and once reported
  Notifier call_returned_;
  WorkQueue queue_{"memvigil-call", Descriptors::kShared, 256};
};

}  // namespace memvigil
