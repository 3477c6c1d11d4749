#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <type_traits>
#include <vector>

#include "detect/python_loop_index.h"
#include "runtime/async_result.h"
#include "stack/annotator.h"
#include "stack/namer.h"

namespace memvigil {

// The one way to the job's binaries, sources and package metadata. They may lie on a disk that hangs, so they
// are read on a thread and in a descriptor table of memvigil's, and the caller does without what does not
// come. One caller at a time.
class CodeReader {
 public:
  CodeReader();

  // Named and annotated, as far as the disk allows.
  std::vector<Stack> name(std::span<const Trace> traces, NamingEffort effort);
  Stack name(const Trace& trace) { return name({&trace, 1}, NamingEffort::kThorough).front(); }
  void annotate(Stack& stack);
  void add_source(Frame& frame);
  // Stacks that are named from now on look through the wrappers that these sites show.
  void learn_wrappers(std::vector<Site> sites, NamingEffort effort);

  // The result of `work`, which may outlive the call, and so must own all that it uses.
  template <typename Work>
  std::optional<std::invoke_result_t<Work>> read(Work work) {
    return read_on(queue_, std::move(work));
  }

  // A forked worker does without a thread for this until it has something to report. Till then its routine
  // names are read between two rounds, and this says that some were not there yet.
  bool is_behind() const { return later_.is_pending(); }
  // For when routine names cannot wait.
  void want_thread();

  double waited_seconds() const { return waited_seconds_; }
  WorkQueue& queue() { return queue_; }
  WorkQueue& binaries_queue() { return binaries_queue_; }
  // Gives a queue its thread, if one may be started here and now.
  bool start(WorkQueue& queue) const;
  // Near a limit on tasks.
  void forgo_threads() { may_start_threads_ = false; }

 private:
  using StacksByTrace = std::map<uint64_t, Stack>;

  template <typename Work>
  std::optional<std::invoke_result_t<Work>> read_on(WorkQueue& queue, Work work, bool may_run_here = false) {
    const auto result = std::make_shared<std::optional<std::invoke_result_t<Work>>>();
    if (!run(
            queue, [result, work = std::move(work)]() mutable { *result = work(); }, may_run_here))
      return std::nullopt;
    return std::move(*result);
  }

  bool run(WorkQueue& queue, std::function<void()> task, bool may_run_here);
  bool waits_for_next_round(NamingEffort effort);
  bool may_read_here(std::span<const Stack> stacks, std::string Frame::*path);
  std::vector<Stack> name_from_binaries(std::span<const Trace> traces, NamingEffort effort);
  std::vector<Stack> name_later(std::span<const Trace> traces);

  WorkQueue queue_{"memvigil-read", Descriptors::kOwn, 8};
  // Stands in once that hangs, since the binaries may be on another disk than the sources.
  WorkQueue binaries_queue_{"memvigil-read", Descriptors::kOwn, 8};
  std::atomic<bool> may_start_threads_ = true;
  double waited_seconds_ = 0;
  AsyncResult<StacksByTrace> later_;
  StacksByTrace named_later_;

  // The queues' alone.
  Mutex namer_mutex_;
  Namer namer_;
  Annotator annotator_;
};

// For a CodeReader's queue: the loops in those of these Python files that can be read.
LoopIndexes read_loops(const std::set<std::string>& paths, double loaded_by);

}  // namespace memvigil
