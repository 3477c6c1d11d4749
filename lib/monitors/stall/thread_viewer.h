#pragma once

#include <optional>
#include <set>
#include <string>

#include "detect/python_loop_index.h"
#include "detect/wait_reason.h"
#include "monitors/monitor.h"
#include "probe/accelerators.h"
#include "probe/tasks.h"
#include "runtime/async_result.h"

namespace memvigil {

// Shows this process's threads without stopping them. It takes neither the GIL nor the loader's lock.
class ThreadViewer {
 public:
  explicit ThreadViewer(MonitorContext& context) : context_(context) {}

  // Nothing if that thread has ended.
  std::optional<ThreadView> view(const StepLocation& training_thread);
  ProcessView view_all(const StepLocation& training_thread);
  Stack stack_of(const StepLocation& location);

  // Stands in for the training thread of a process that has taken no step.
  static StepLocation main_thread();

  // Has the code reader read the Python files that tell where these frames are.
  void want_sources(const Stack& stack);
  // True for a short while after that, so that a stuck disk delays no one for long.
  bool awaits_sources();
  const LoopIndexes& loop_indexes() const { return indexes_; }

  const Accelerators& accelerators();
  WaitSetting setting();

 private:
  ThreadView view_thread(const OwnThread& thread, PythonThread python, bool native_frames);

  MonitorContext& context_;
  PythonTraceReader python_reader_;
  LoopIndexes indexes_;
  std::set<std::string> asked_for_;
  std::set<std::string> wanted_;
  AsyncResult<LoopIndexes> reading_;
  double reading_since_ = 0;
  Accelerators accelerators_;
  double accelerators_due_ = 0;
};

}  // namespace memvigil
