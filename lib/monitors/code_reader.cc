#include "monitors/code_reader.h"

#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/files.h"
#include "base/hash.h"
#include "base/own_descriptors.h"
#include "base/text.h"
#include "runtime/disk_probe.h"
#include "stack/source_text.h"

namespace memvigil {
namespace {

constexpr double kLongestRead = 30;  // of one that is at work all the time, as in a huge binary
constexpr size_t kMostNamedLater = 64;

uint64_t hash_trace(const Trace& trace) {
  uint64_t hash = mix(trace.generation, trace.borrowed ? 1 : 0);
  for (const uintptr_t address : trace.native) hash = mix(hash, address);
  for (const PythonFrame& frame : trace.python)
    hash = mix(hash_text(frame.place->file, hash), frame.place->line);
  return hash;
}

std::vector<Stack> name_without_files(std::span<const Trace> traces) {
  return Namer().name(traces, NamingEffort::kNoFiles);
}

// Some sandboxes leave all threads in the job's descriptor table, where closing a file drops its locks.
bool may_open_job_files() {
  if (has_own_descriptors()) return true;
  const std::string locks = read_file("/proc/locks").value_or("");
  return std::ranges::none_of(split(locks, "\n"), [](std::string_view lock) {
    return contains(lock, " POSIX ") && contains(lock, cat(' ', getpid(), ' '));
  });
}

}  // namespace

LoopIndexes read_loops(const std::set<std::string>& paths, double loaded_by) {
  LoopIndexes indexes;
  if (!may_open_job_files()) return indexes;
  for (const std::string& path : paths) {
    if (const auto source = read_source(path, loaded_by)) indexes.emplace(path, PythonLoopIndex(*source));
  }
  return indexes;
}

CodeReader::CodeReader() {
  queue_.watch_for_hangs(Disk::kJobsFiles);
  binaries_queue_.watch_for_hangs(Disk::kJobsBinaries);
}

// A thread of the job's may be in the midst of an allocation.
bool CodeReader::start(WorkQueue& queue) const {
  return queue.has_thread() || (may_start_threads_ && ServiceThread::is_caller_one() && queue.start());
}

void CodeReader::want_thread() { start(queue_); }

// With no thread at all, the caller reads those files itself that are seen not to hang.
bool CodeReader::may_read_here(std::span<const Stack> stacks, std::string Frame::*path) {
  if (queue_.server() != nullptr) return false;
  std::set<std::string> paths;
  for (const Stack& stack : stacks) {
    for (const Frame& frame : stack) paths.insert({frame.module, frame.*path});
  }
  return disks_answer(std::move(paths), HangWatch::kPatience);
}

bool CodeReader::run(WorkQueue& queue, std::function<void()> task, bool may_run_here) {
  if (queue.hangs() || (!start(queue) && queue.server() == nullptr && !may_run_here)) return false;
  const auto is_done = std::make_shared<std::atomic<bool>>(false);
  if (!queue.post([is_done, task = std::move(task)] {
        with_own_descriptors([&] {
          if (may_open_job_files()) task();
        });
        *is_done = true;
      }))
    return false;
  const double began = monotonic_seconds();
  while (!queue.flush(HangWatch::kPatience) && !queue.hangs() && queue.server() != nullptr &&
         monotonic_seconds() - began < kLongestRead) {
  }
  waited_seconds_ += monotonic_seconds() - began;
  return *is_done;
}

// Empty if the namer is left in a binary that hangs.
std::vector<Stack> CodeReader::name_from_binaries(std::span<const Trace> traces, NamingEffort effort) {
  const std::unique_lock lock(namer_mutex_, std::try_to_lock);
  return lock ? namer_.name(traces, effort) : std::vector<Stack>();
}

bool CodeReader::waits_for_next_round(NamingEffort effort) {
  return effort == NamingEffort::kRoutine && !queue_.has_thread() && queue_.server() != nullptr;
}

std::vector<Stack> CodeReader::name(std::span<const Trace> traces, NamingEffort effort) {
  if (traces.empty()) return {};
  if (waits_for_next_round(effort)) return name_later(traces);
  later_.collect();
  const bool binaries_answer =
      queue_.server() == nullptr && may_read_here(name_without_files(traces), &Frame::module);
  const auto named = read_on(
      queue_.hangs() ? binaries_queue_ : queue_,
      [this, effort, kept = std::vector(traces.begin(), traces.end())] {
        return name_from_binaries(kept, effort);
      },
      binaries_answer);
  if (!named || named->empty()) return name_without_files(traces);
  const auto annotated = [this, stacks = *named]() mutable {
    for (Stack& stack : stacks) annotator_.annotate(stack);
    return std::move(stacks);
  };
  return read_on(queue_, annotated, may_read_here(*named, &Frame::file)).value_or(*named);
}

std::vector<Stack> CodeReader::name_later(std::span<const Trace> traces) {
  if (auto named = later_.collect()) {
    if (named_later_.size() > kMostNamedLater) named_later_.clear();
    named_later_.merge(*named);
  }
  std::vector<Trace> unknown;
  for (const Trace& trace : traces) {
    if (!named_later_.contains(hash_trace(trace))) unknown.push_back(trace);
  }
  std::vector<Stack> stacks;
  const std::vector<Stack> stand_ins = name_without_files(unknown);
  auto stand_in = stand_ins.begin();
  for (const Trace& trace : traces) {
    const auto known = named_later_.find(hash_trace(trace));
    stacks.push_back(known != named_later_.end() ? known->second : *stand_in++);
  }
  if (unknown.empty()) return stacks;
  later_.send(queue_, [this, unknown] {
    StacksByTrace by_trace;
    if (!may_open_job_files()) return by_trace;
    std::vector<Stack> named = name_from_binaries(unknown, NamingEffort::kRoutine);
    for (size_t index = 0; index < named.size(); ++index)
      annotator_.annotate(by_trace[hash_trace(unknown[index])] = std::move(named[index]));
    return by_trace;
  });
  return stacks;
}

void CodeReader::annotate(Stack& stack) {
  stack = read([this, copy = stack]() mutable {
            annotator_.annotate(copy);
            return copy;
          }).value_or(stack);
}

void CodeReader::learn_wrappers(std::vector<Site> sites, NamingEffort effort) {
  auto learn = [this, sites = std::move(sites)] {
    if (may_open_job_files()) annotator_.learn_wrappers(sites);
  };
  if (waits_for_next_round(effort)) {
    queue_.post(std::move(learn));
  } else {
    run(queue_, std::move(learn), false);
  }
}

void CodeReader::add_source(Frame& frame) {
  frame = read([this, copy = frame]() mutable {
            annotator_.add_source(copy);
            return copy;
          }).value_or(frame);
}

}  // namespace memvigil
