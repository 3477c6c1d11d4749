#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "detect/python_loop_index.h"
#include "detect/wait_reason.h"
#include "monitors/monitor.h"
#include "probe/accelerators.h"
#include "probe/tasks.h"
#include "runtime/async_result.h"
#include "track/device_calls.h"

namespace memvigil {

// Shows this process's threads without stopping them. It takes neither the GIL nor the loader's lock.
class ThreadViewer {
 public:
  explicit ThreadViewer(MonitorContext& context) : context_(context) {}

  // Nothing if that thread has ended.
  std::optional<ThreadView> view(const StepLocation& training_thread);
  ProcessView view_all(const StepLocation& training_thread);
  ProcessView view_process(std::vector<ThreadView> threads) const;
  Stack stack_of(const StepLocation& location);

  // Stands in for the training thread of a process that has taken no step.
  static StepLocation main_thread();

  // Has the code reader read the Python files that tell where these frames are.
  void want_sources(const Stack& stack);
  // True for a short while after that, so that a stuck disk delays no one for long.
  bool awaits_sources();
  // For when there will be no later round.
  void read_sources_now();
  const LoopIndexes& loop_indexes() const { return indexes_; }

  // Call once for each sample. Returns whether a call of CUDA's has returned on that thread since the last.
  bool follow_device_calls(int training_thread);
  // Those that have been in one and the same call since then.
  const std::set<int>& threads_held_by_device() const { return held_by_device_; }

  // What only the monitor knows, for the views from now on.
  struct Extras {
    std::optional<double> computed_at;
    std::optional<bool> in_training_loop;
    std::vector<CollectiveLog> collectives;
  };
  Extras extras;

  const Accelerators& accelerators();
  WaitSetting setting();

 private:
  ThreadView view_thread(const OwnThread& thread, PythonThread python, bool native_frames);
  void find_tasks(ProcessView& process);

  // Where a task's thread was last seen, and since when.
  struct TaskPoint {
    Stack stack;
    int64_t wakes = 0;
    double since = 0;
  };

  MonitorContext& context_;
  PythonTraceReader python_reader_;
  LoopIndexes indexes_;
  std::set<std::string> asked_for_;
  std::set<std::string> wanted_;
  AsyncResult<LoopIndexes> reading_;
  double reading_since_ = 0;
  Accelerators accelerators_;
  double accelerators_due_ = 0;
  std::vector<DeviceCallMark> marks_;
  std::set<int> held_by_device_;
  std::map<int, TaskPoint> task_points_;
};

}  // namespace memvigil
