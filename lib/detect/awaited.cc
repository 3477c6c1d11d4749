#include "detect/awaited.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/text.h"
#include "detect/loop_position.h"

namespace memvigil {
namespace {

const ThreadView& training_thread_of(const ProcessView& process) { return process.threads.front(); }

bool runs_user_code(const ThreadView& thread) {
  return std::ranges::any_of(job_frames(thread.stack), &Frame::user);
}

bool is_loader_worker(const ProcessView& process) { return process.role == ProcessRole::kLoaderWorker; }

bool is_in_fetch(const ProcessView& process) {
  return std::ranges::count(training_thread_of(process).stack, "fetch", &Frame::function) > 0;
}

// Helpers inherit RANK. The rank itself is the one that has come furthest, or else the topmost.
std::vector<const ProcessView*> other_ranks(const StallScene& scene) {
  std::map<int, const ProcessView*> by_rank;
  for (const ProcessView& other : scene.others) {
    if (!other.rank || other.rank == scene.own.rank || is_loader_worker(other)) continue;
    const ProcessView*& known = by_rank[*other.rank];
    const auto weight = [](const ProcessView& view) {
      return std::tuple(view.steps, is_for_ranks(training_thread_of(view).wait), -view.pid);
    };
    if (known == nullptr || weight(other) > weight(*known)) known = &other;
  }
  std::vector<const ProcessView*> ranks;
  for (const auto& [rank, view] : by_rank) ranks.push_back(view);
  return ranks;
}

void find_ranks(const StallScene& scene, Awaited& awaited) {
  const ThreadView& own = training_thread_of(scene.own);
  const auto ranks = other_ranks(scene);
  std::vector<const ProcessView*> all = ranks;
  all.insert(std::ranges::lower_bound(all, scene.own.rank, {}, &ProcessView::rank), &scene.own);
  awaited.disagreement = find_disagreement(all);
  if (!awaited.disagreement) awaited.shortfall = find_shortfall(scene.own, all);
  // With NCCL, a rank shows that it waits only at its next sync with the device.
  const bool waits_for_ranks = may_spin(own.wait) || (awaited.shortfall && may_be_signal(own.wait));
  for (int rank = 0; waits_for_ranks && scene.all_were_read && rank < scene.world_size; ++rank) {
    if (rank != scene.own.rank) awaited.silent_ranks.insert(rank);
  }
  for (const ProcessView* other : ranks) {
    awaited.silent_ranks.erase(*other->rank);
    const ThreadView& training_thread = training_thread_of(*other);
    const bool is_alike = may_spin(training_thread.wait) && is_same_stack(training_thread.stack, own.stack) &&
                          other->steps >= scene.own.steps;
    const bool has_called = awaited.shortfall && awaited.shortfall->waiting.ranks.contains(*other->rank);
    const bool lacks = awaited.shortfall && awaited.shortfall->lacking.contains(*other->rank);
    if (waits_for_ranks && (lacks || (!is_alike && !has_called))) awaited.absent_ranks.push_back(other);
    if (waits_for_ranks || !may_spin(training_thread.wait)) continue;
    if (awaited.waiting_ranks.empty()) awaited.first_waiting = other;
    awaited.waiting_ranks.insert(*other->rank);
  }
  // Beside a rank that waits for no other, those in other collectives are only held up too.
  const auto is_held_up = [](const ProcessView* rank) { return may_spin(training_thread_of(*rank).wait); };
  if (!std::ranges::all_of(awaited.absent_ranks, is_held_up)) std::erase_if(awaited.absent_ranks, is_held_up);
}

void find_children(const StallScene& scene, Awaited& awaited) {
  const Wait wait = training_thread_of(scene.own).wait;
  const bool waits_for_loader = wait == Wait::kLoader;
  for (const Descendant& child : scene.descendants) {
    const auto view = std::ranges::find_if(scene.others, [&](const ProcessView& other) {
      return other.pid == child.pid && other.host == scene.own.host;
    });
    if (child.state == 'Z') {
      if (child.wait_status != 0) awaited.dead_children.push_back(&child);
    } else if (child.state == 'T' || child.state == 't') {
      awaited.stopped_children.push_back(&child);
    } else if (view == scene.others.end()) {
      if (!waits_for_loader) awaited.other_children.push_back(&child);
    } else if (is_loader_worker(*view) == waits_for_loader &&
               (waits_for_loader || view->steps > 0 || is_stranded_by_fork(*view) ||
                is_in_script(training_thread_of(*view))) &&
               (runs_user_code(training_thread_of(*view)) || is_in_fetch(*view))) {
      awaited.tasks.push_back({&*view, &training_thread_of(*view)});
    }
  }
  if (waits_for_loader || wait == Wait::kSleep) return;
  for (const TaskView& task : find_tasks(scene.others)) {
    const bool is_rank = task.process->rank && scene.own.rank && task.process->rank != scene.own.rank;
    if (!is_rank && std::ranges::count(awaited.tasks, task.process, &TaskView::process) == 0)
      awaited.tasks.push_back(task);
  }
}

// As opposed to a wait within a native library, which that library's own threads may end.
bool waits_on_a_python_object(const ThreadView& thread) {
  if (thread.stack.empty() || thread.stack.front().language != Language::kPython || thread.lock_holder != 0)
    return false;
  return thread.wait == Wait::kLock || thread.stack.front().file.ends_with("/threading.py");
}

bool could_wake(const ThreadView& thread, const ThreadView& waiter) {
  if (thread.tid == waiter.lock_holder || thread.wait == Wait::kRunning) return true;
  if (thread.stack.empty()) return !waits_on_a_python_object(waiter);
  // Libraries keep threads that never touch the job's queues and locks.
  return std::ranges::none_of(thread.stack, [](const Frame& frame) {
    return frame.function == "_feed" || frame.file.ends_with("/tqdm/_monitor.py");
  });
}

bool has_one_live_thread(const ProcessView& process) {
  return std::none_of(process.threads.begin() + 1, process.threads.end(), [&](const ThreadView& thread) {
    return could_wake(thread, training_thread_of(process));
  });
}

}  // namespace

bool is_same_stack(const Stack& one, const Stack& other) {
  return std::ranges::equal(one, other, is_same_place);
}

bool may_await_a_child(Wait wait) {
  return !may_spin(wait) && wait != Wait::kRunning && wait != Wait::kLock && wait != Wait::kDisk;
}

std::vector<Descendant> dead_among(std::vector<Descendant> children) {
  std::erase_if(children,
                [](const Descendant& child) { return child.state != 'Z' || child.wait_status == 0; });
  return children;
}

void label_helpers(StallScene& scene) {
  for (ProcessView& view : scene.others) {
    const auto is_its_rank = [&](const ProcessView& parent) {
      return parent.pid == view.ppid && parent.host == view.host && parent.rank == view.rank &&
             (parent.steps > 0 || !parent.collectives.empty() || parent.in_training_loop);
    };
    if (view.rank && view.label.empty() && view.steps == 0 &&
        (is_its_rank(scene.own) || std::ranges::any_of(scene.others, is_its_rank)))
      view.label = "a child";
  }
}

bool has_training_child(const StallScene& scene) {
  return std::ranges::any_of(scene.others, [&](const ProcessView& other) {
    const bool trains = other.steps > 0 || (other.rank && !scene.own.rank);
    return trains && other.host == scene.own.host &&
           std::ranges::count(scene.descendants, other.pid, &Descendant::pid) > 0;
  });
}

bool is_stranded_by_fork(const ProcessView& process) {
  const ThreadView& thread = training_thread_of(process);
  // Any process may end a wait of multiprocessing's.
  const bool is_shared = !thread.stack.empty() && contains(thread.stack.front().file, "/multiprocessing/");
  // One that has taken steps has what it needs.
  if (!process.forked || is_shared || process.steps > 0) return false;
  if (thread.wait == Wait::kLock) return has_one_live_thread(process);
  // Another library may have started its pool anew, which then waits for work.
  return thread.wait == Wait::kSignal &&
         std::none_of(process.threads.begin() + 1, process.threads.end(), [&](const ThreadView& other) {
           return could_wake(other, thread) && !(other.stack.empty() && other.wait == Wait::kSignal);
         });
}

Awaited find_awaited(const StallScene& scene) {
  Awaited awaited;
  const Wait wait = training_thread_of(scene.own).wait;
  if (scene.own.rank) find_ranks(scene, awaited);
  if (may_await_a_child(wait)) find_children(scene, awaited);
  // Another process may wake it, if the job has any.
  const bool has_others = !scene.others.empty();
  const bool has_live_child =
      std::ranges::any_of(scene.descendants, [](const Descendant& child) { return child.state != 'Z'; });
  awaited.is_alone = (wait == Wait::kSignal || wait == Wait::kLock) && !scene.own.rank && !scene.own.forked &&
                     !has_live_child && !has_others && training_thread_of(scene.own).lock_holder == 0 &&
                     has_one_live_thread(scene.own);
  return awaited;
}

}  // namespace memvigil
