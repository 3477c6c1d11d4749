#include "monitors/stall/thread_viewer.h"

#include <unistd.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "detect/awaited.h"
#include "detect/loop_position.h"
#include "probe/kernel_wait.h"
#include "runtime/process_state.h"

namespace memvigil {
namespace {

constexpr size_t kMostSources = 64;
constexpr double kSourcePatience = 1;
// Libraries are mostly loaded early, so they are listed ever more seldom.
constexpr double kShortestLibraryInterval = 2;
constexpr double kLongestLibraryInterval = 60;

}  // namespace

StepLocation ThreadViewer::main_thread() {
  for (const auto& [python, pthread] : list_python_threads()) {
    if (tid_of_pthread(pthread) == getpid()) return {getpid(), pthread, python};
  }
  return {getpid()};
}

void ThreadViewer::want_sources(const Stack& stack) {
  Stack frames = job_frames(stack);
  if (!stack.empty()) frames.push_back(stack.front());
  for (const Frame& frame : frames) {
    if (frame.language == Language::kPython && asked_for_.insert(frame.file).second)
      wanted_.insert(frame.file);
  }
}

bool ThreadViewer::awaits_sources() {
  if (auto read = reading_.collect()) indexes_.merge(*read);
  if (asked_for_.size() > kMostSources) {
    asked_for_ = wanted_;
    indexes_.clear();
  }
  const auto read_all = [paths = wanted_, loaded_by = context_.code_loaded_by()] {
    return read_loops(paths, loaded_by);
  };
  if (!wanted_.empty() && reading_.send(context_.code.queue(), read_all)) {
    wanted_.clear();
    reading_since_ = context_.now;
  }
  return reading_.is_pending() && context_.now - reading_since_ < kSourcePatience;
}

void ThreadViewer::read_sources_now() {
  auto read = context_.code.read([paths = std::exchange(wanted_, {}), loaded_by = context_.code_loaded_by()] {
    return read_loops(paths, loaded_by);
  });
  if (read) indexes_.merge(*read);
}

bool ThreadViewer::follow_device_calls(int training_thread) {
  const std::vector<DeviceCallMark> before = std::exchange(marks_, read_device_call_marks());
  held_by_device_.clear();
  bool has_returned = false;
  for (const DeviceCallMark& mark : marks_) {
    const bool is_unchanged = std::ranges::count(before, mark) > 0;
    if (mark.is_inside && is_unchanged) held_by_device_.insert(mark.tid);
    has_returned |= mark.tid == training_thread && !is_unchanged;
  }
  return has_returned;
}

const Accelerators& ThreadViewer::accelerators() {
  if (context_.now >= accelerators_due_) {
    accelerators_ = read_accelerators();
    accelerators_due_ =
        context_.now + std::clamp(context_.now / 2, kShortestLibraryInterval, kLongestLibraryInterval);
  }
  return accelerators_;
}

WaitSetting ThreadViewer::setting() {
  return {.is_rank = context_.identity.rank.has_value(), .on_gpu = accelerators().cuda_driver};
}

ThreadView ThreadViewer::view_thread(const OwnThread& thread, PythonThread python, bool native_frames) {
  const KernelWait kernel = read_kernel_wait(thread);
  ThreadView view{thread.tid, thread.name, kernel.wait, kernel.lock_holder,
                  name_python_frames(python_reader_.read(python))};
  if (view.stack.empty() && native_frames && kernel.stack_pointer != 0) {
    NativeTrace native;
    capture_blocked_trace(kernel.stack_pointer, kernel.address, native);
    view.stack = context_.code.name(
        Trace{{native.frames().begin(), native.frames().end()}, {}, false, module_generation()});
  }
  // Frames that were read while it ran belong to no wait.
  if (view.wait != Wait::kRunning && read_kernel_wait(thread).address != kernel.address)
    view.wait = Wait::kRunning;
  const auto marks = read_device_call_marks();
  const auto is_inside = [&](const DeviceCallMark& mark) { return mark.tid == thread.tid && mark.is_inside; };
  if (view.wait != Wait::kStopped && std::ranges::any_of(marks, is_inside)) view.wait = Wait::kDeviceSync;
  view.wait = reason_for(view.wait, view.stack, indexes_, setting());
  return view;
}

std::optional<ThreadView> ThreadViewer::view(const StepLocation& training_thread) {
  const auto thread = read_own_thread(training_thread.tid);
  if (!thread) return std::nullopt;
  ThreadView view = view_thread(*thread, training_thread.python, training_thread.python.state == nullptr);
  if (is_for_ranks(view.wait)) view.handling = handled_exception_of(training_thread.python);
  // Autograd and XLA do the waiting on threads of their own.
  const bool waits_in_library = view.stack.empty() || !is_in_signalling_module(view.stack.front());
  if (may_be_signal(view.wait) && waits_in_library && !held_by_device_.empty()) view.wait = Wait::kDeviceSync;
  return view;
}

// A thread that has woken has moved on, unless it only polls.
void ThreadViewer::find_tasks(ProcessView& process) {
  std::map<int, TaskPoint> points;
  const bool has_script = std::ranges::any_of(process.threads, is_in_script);
  for (ThreadView& thread : process.threads) {
    want_sources(job_frames(thread.stack));
    thread.task = has_script ? Task::kNone : task_of(thread, indexes_);
    if (thread.task == Task::kNone) continue;
    TaskPoint point{job_frames(thread.stack), read_thread_effort(thread.tid).wakes, context_.now};
    const auto last = task_points_.find(thread.tid);
    if (last != task_points_.end() && is_same_stack(last->second.stack, point.stack) &&
        (last->second.wakes == point.wakes || thread.wait != Wait::kSleep ||
         is_in_while_loop(thread.stack, indexes_)))
      point.since = last->second.since;
    thread.still_seconds = context_.now - point.since;
    points.emplace(thread.tid, std::move(point));
  }
  task_points_ = std::move(points);
}

ProcessView ThreadViewer::view_process(std::vector<ThreadView> threads) const {
  const Identity& identity = context_.identity;
  const StepState& steps = context_.steps;
  ProcessView process{identity.host, identity.pid,    identity.ppid, identity.rank,
                      steps.label,   identity.forked, steps.step};
  if (steps.last_step_seconds) process.seconds_since_step = context_.now - *steps.last_step_seconds;
  process.threads = std::move(threads);
  // Its stack shows a loader's worker that has no hooks, or that hangs before they have run.
  const bool loads_data = std::ranges::count(process.threads[0].stack, "_worker_loop", &Frame::function) > 0;
  process.role = loads_data ? ProcessRole::kLoaderWorker : steps.role;
  if (extras.computed_at) process.idle_seconds = context_.now - *extras.computed_at;
  process.in_training_loop = extras.in_training_loop;
  process.collectives = extras.collectives;
  return process;
}

ProcessView ThreadViewer::view_all(const StepLocation& training_thread) {
  ProcessView process = view_process({view(training_thread).value_or(ThreadView{training_thread.tid})});
  std::map<int, PythonThread> python_threads;
  for (const auto& [python, pthread] : list_python_threads())
    python_threads.emplace(tid_of_pthread(pthread), python);
  for (const OwnThread& thread : list_job_threads()) {
    // Beside Python's, the threads of libraries' pools are not worth reading their huge binaries for.
    if (thread.tid != training_thread.tid)
      process.threads.push_back(
          view_thread(thread, python_threads[thread.tid], training_thread.python.state == nullptr));
  }
  find_tasks(process);
  return process;
}

Stack ThreadViewer::stack_of(const StepLocation& location) {
  return location.python.state == nullptr ? context_.code.name(location.trace)
                                          : name_python_frames(location.trace.python);
}

}  // namespace memvigil
