#pragma once

#include <optional>
#include <vector>

#include "model/collectives.h"
#include "monitors/stall/thread_viewer.h"
#include "runtime/work_queue.h"

namespace memvigil {

// Gets this rank's collectives from the Python hooks. That takes the GIL, so a thread of its own does it, and
// nothing waits for that thread.
class CollectiveReader {
 public:
  // `starter` has the job's descriptors, which Python code must have.
  CollectiveReader(MonitorContext& context, ThreadViewer& viewer, WorkQueue& starter)
      : context_(context), viewer_(viewer), starter_(starter) {}

  void ask();
  // For a short while after that.
  bool is_expected() const;
  // Call every round. Gives what has come, once its sources are read.
  std::optional<std::vector<CollectiveLog>> collect(bool may_wait);
  // What was asked for is out of date.
  void discard();

 private:
  void add_branches(CollectiveCall& call);

  MonitorContext& context_;
  ThreadViewer& viewer_;
  WorkQueue& starter_;
  WorkQueue queue_{"memvigil-ranks", Descriptors::kShared, 1};
  std::optional<double> asked_at_;
  std::optional<std::vector<CollectiveLog>> received_;
};

}  // namespace memvigil
