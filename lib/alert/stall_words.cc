#include "alert/stall_words.h"

#include <sys/wait.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <map>

#include "alert/collective_words.h"
#include "alert/cures/limit_cures.h"
#include "alert/cures/stall_cures.h"
#include "alert/ranks.h"
#include "alert/thread_words.h"
#include "alert/wording.h"
#include "base/text.h"
#include "base/units.h"
#include "detect/wait_reason.h"

namespace memvigil {
namespace {

constexpr size_t kMostAwaited = 4;
constexpr size_t kMostGroups = 32;
constexpr size_t kMostFrames = 48;

std::string stall_state(const StallAccount& account, const ThreadView& thread) {
  const std::string wait = describe_wait(thread.wait, thread.stack);
  switch (account.stall.activity) {
    case Activity::kThrashing:
      return cat("thrashing, with ", format_count(std::llround(account.clues.major_faults_per_second)),
                 " page faults a second that go to disk");
    case Activity::kWorking:
      return thread.wait == Wait::kRunning ? "busy all along, so perhaps in an endless loop"
                                           : cat(wait, " while others are busy");
    case Activity::kLooping:
      return "busy, going round the same lines";
    case Activity::kSpinning:
      return may_spin(thread.wait) ? cat("spinning, ", wait)
                                   : "spinning in one call, which probably waits for the device";
    case Activity::kIdle:
      break;
  }
  return cat("idle, ", wait);
}

std::string describe_step_time(double seconds) {
  return seconds < 0.9 ? cat(format_fixed(seconds * 1000, seconds < 0.01 ? 2 : 0), " ms")
                       : format_seconds(seconds);
}

std::string stall_message(const StallAccount& account, const ProcessView& own, const std::string& state) {
  if (!account.expects_steps)
    return cat("no progress for ", format_seconds(account.stall.lasted_seconds), ": ", state);
  const std::string quiet =
      format_seconds(std::max(account.stall.quiet_seconds, own.seconds_since_step.value_or(0)));
  const std::string usual =
      account.usual_step_seconds
          ? cat(" (one usually takes ", describe_step_time(*account.usual_step_seconds), ')')
          : "";
  return cat(account.has_stepped ? cat("no step for ", quiet, " since step ", own.steps, usual)
                                 : cat("no first step after ", quiet),
             ": ", state);
}

std::string describe_child(const Descendant& child) { return cat("pid ", child.pid, " (", child.name, ')'); }

std::string describe_death(const Descendant& child) {
  const int status = child.wait_status;
  if (!WIFSIGNALED(status)) return cat("exited with status ", WEXITSTATUS(status));
  return WTERMSIG(status) == SIGKILL ? "was killed by SIGKILL"
                                     : cat("died of ", signal_name(WTERMSIG(status)));
}

class StallNotes {
 public:
  explicit StallNotes(Finding& finding) : finding_(finding) {}

  void add(const char* label, std::string text) { finding_.notes.push_back({label, std::move(text)}); }
  void prescribe_cure() {
    if (!prescribe(finding_, stall_cures(), evidence)) prescribe(finding_, limit_cures(), limit);
  }

  template <typename T, typename Describe>
  void add_waits(const std::vector<T>& awaited, Describe describe) {
    for (size_t index = 0; index < std::min(awaited.size(), kMostAwaited); ++index)
      add("waits", describe(awaited[index]));
    if (awaited.size() > kMostAwaited) add("", cat("and ", awaited.size() - kMostAwaited, " more"));
  }

  StallEvidence evidence;
  LimitEvidence limit;

 private:
  Finding& finding_;
};

void add_awaited_ranks(const ThreadView& own, const Awaited& awaited, StallNotes& notes) {
  if (awaited.shortfall) notes.add("call", describe_shortfall(*awaited.shortfall));
  std::map<std::string, std::set<int>> by_place;
  for (const ProcessView* other : awaited.absent_ranks) {
    by_place[cat(describe_whereabouts(other->threads.front()), ", after step ", other->steps)].insert(
        *other->rank);
    const ThreadView& thread = other->threads.front();
    notes.evidence.ranks_disagree |= is_for_ranks(thread.wait) && thread.handling.empty() &&
                                     own.handling.empty() && !is_point_to_point(thread.stack) &&
                                     !is_point_to_point(own.stack);
  }
  notes.add_waits(std::vector(by_place.begin(), by_place.end()), [](const auto& entry) {
    return cat("for ", describe_ranks(entry.second), ", not in this call but ", entry.first);
  });
  const auto bereaved = std::ranges::find_if(
      awaited.absent_ranks, [](const ProcessView* rank) { return !rank->dead_children.empty(); });
  if (bereaved != awaited.absent_ranks.end()) {
    notes.add_waits((*bereaved)->dead_children, [&](const Descendant& child) {
      return cat("and rank ", (*bereaved)->rank.value_or(0), " probably for ", describe_child(child),
                 ", which ", describe_death(child));
    });
  }
  if (!awaited.silent_ranks.empty()) {
    notes.add("waits", cat("perhaps for ", describe_ranks(awaited.silent_ranks),
                           ", from which no answer came: gone, stopped, or using another run directory"));
  }
  if (awaited.first_waiting != nullptr) {
    notes.add("holds", cat("up ", describe_ranks(awaited.waiting_ranks), ", ",
                           describe_whereabouts(awaited.first_waiting->threads.front())));
  }
}

void add_awaited_children(const Awaited& awaited, Wait wait, StallNotes& notes) {
  const char* likely = wait == Wait::kLoader ? "for " : "probably for ";
  notes.add_waits(awaited.dead_children, [&](const Descendant* child) {
    return cat(likely, describe_child(*child), ", which ", describe_death(*child));
  });
  notes.add_waits(awaited.stopped_children, [&](const Descendant* child) {
    return cat(likely, describe_child(*child), ", which is stopped");
  });
  notes.add_waits(awaited.tasks, [&](const TaskView& task) {
    return cat(likely, describe_view(*task.process), ", ", describe_whereabouts(*task.thread));
  });
  if ((wait != Wait::kJoin && wait != Wait::kPipe && wait != Wait::kPoll) || !awaited.tasks.empty()) return;
  notes.add_waits(awaited.other_children, [](const Descendant* child) {
    return cat("perhaps for ", describe_child(*child), ", which is idle too");
  });
}

// Follows mutexes from waiter to holder, as far as they lead.
void add_lock_holders(const ProcessView& own, StallNotes& notes) {
  std::set<int> seen;
  for (const ThreadView* thread = own.threads.data(); thread->lock_holder != 0;) {
    const int tid = thread->lock_holder;
    const auto holder = std::ranges::find(own.threads, tid, &ThreadView::tid);
    const char* who = seen.empty() ? "for" : "and that for";
    seen.insert(thread->tid);
    if (holder == own.threads.end())
      return notes.add("waits", cat(who, " a mutex of thread ", tid, ", which is not in this process"));
    if (seen.contains(tid)) return notes.add("waits", cat(who, " a mutex of thread ", tid, ": a deadlock"));
    notes.add("waits", cat(who, " a mutex of thread ", tid, ", ", describe_whereabouts(*holder)));
    thread = &*holder;
  }
}

void add_harm_of_fork(const ProcessView& process, StallNotes& notes) {
  notes.evidence.stranded = process.threads.front().wait;
  notes.evidence.is_loader_worker = process.role == ProcessRole::kLoaderWorker;
  notes.add("cause", notes.evidence.stranded == Wait::kLock
                         ? cat("no other thread in ", describe_view(process),
                               " can release that lock: it was probably held when the process was forked")
                         : cat(describe_view(process),
                               " probably waits for threads that it does not have: a fork copies none, "
                               "not even a library's pool such as OpenMP's"));
}

std::string describe_scarcity(const Budget& budget) {
  return cat("only ", format_bytes(static_cast<double>(budget.headroom())), " of ",
             format_bytes(static_cast<double>(budget.limit.bytes)), " (", budget.limit.source, ") is free");
}

void add_clues(const StallAccount& account, Wait wait, StallNotes& notes) {
  const StallClues& clues = account.clues;
  if (clues.scarce_memory) notes.add("cause", describe_scarcity(*clues.scarce_memory));
  notes.limit = {.shm_ran_out = clues.scarce_shm && wait == Wait::kLoader,
                 .thrashes = account.stall.activity == Activity::kThrashing};
  if (notes.limit.shm_ran_out) notes.add("cause", describe_scarcity(*clues.scarce_shm));
  if (account.has_stepped || !account.expects_steps) return;
  const auto add_cause = [&](bool is_seen, const char* cause) {
    if (is_seen) notes.add("cause", cause);
    return is_seen;
  };
  notes.evidence.torch_xla_without_tpu =
      add_cause(clues.torch_xla_without_tpu, "torch_xla is loaded, and this machine has no TPU");
  notes.evidence.torch_ignores_gpu =
      add_cause(clues.torch_ignores_gpu, "this machine has a GPU, and this build of PyTorch has no CUDA");
  notes.evidence.compiles_ptx = add_cause(
      clues.compiles_ptx && account.stall.activity != Activity::kIdle,
      "the CUDA driver has loaded its compiler, as it does for a build without kernels for this GPU");
}

void place_finding(const ThreadView& thread, Finding& finding) {
  finding.stack = thread.stack;
  finding.blame = blame_of(finding.stack);
}

// The same in each process that tells of a wait for this one, and in its own alert.
std::string incident_at(const ProcessView& process, const ThreadView& thread) {
  const Frame place = blame_of(thread.stack).value_or(Frame());
  return cat(base_name(place.file), ':', place.line, " after step ", process.steps);
}

std::string incident_of(const StallScene& scene, const Awaited& awaited) {
  if (awaited.disagreement) return describe_disagreement(*awaited.disagreement);
  if (!awaited.waiting_ranks.empty()) return incident_at(scene.own, scene.own.threads.front());
  if (awaited.absent_ranks.empty()) return "";
  // Ranks that wait for each other agree on the lowest of them.
  const ProcessView* first = awaited.absent_ranks.front();
  if (may_spin(first->threads.front().wait) && scene.own.rank < first->rank) first = &scene.own;
  return incident_at(*first, first->threads.front());
}

// Launchers and a framework's own services have no part in it.
void add_other_threads(const StallScene& scene, const ThreadView& shown, Finding& finding) {
  std::vector<const ProcessView*> processes{&scene.own};
  for (const ProcessView& other : scene.others) {
    const auto runs_user_code = [](const ThreadView& thread) {
      return std::ranges::any_of(job_frames(thread.stack), &Frame::user);
    };
    const bool is_launcher =
        scene.own.rank && (!other.rank || other.pid == scene.own.ppid) && other.steps == 0 &&
        (other.pid == scene.own.ppid || std::ranges::count(scene.others, other.pid, &ProcessView::ppid) > 0);
    if (!is_launcher && (other.rank || other.steps > 0 || other.role == ProcessRole::kLoaderWorker ||
                         std::ranges::any_of(other.threads, runs_user_code)))
      processes.push_back(&other);
  }
  finding.threads = group_threads(processes, &shown);
  finding.threads.resize(std::min(finding.threads.size(), kMostGroups));
  for (ThreadGroup& group : finding.threads) group.stack.resize(std::min(group.stack.size(), kMostFrames));
}

// The trainer only waits for its next task, so the alert is about the task that has not ended.
void word_still_job(const StallAccount& account, const StallScene& scene, const Awaited& awaited,
                    Finding& finding) {
  const TaskView& first = awaited.tasks.front();
  place_finding(*first.thread, finding);
  finding.message = stall_message(account, scene.own,
                                  cat("the whole job is still, and ", describe_view(*first.process),
                                      " is inside a task, ", describe_wait(first.thread->wait)));
  finding.incident = incident_at(*first.process, *first.thread);
  StallNotes notes(finding);
  notes.add("from", cat("the script, in ", describe_view(*account.script), ", is ",
                        describe_whereabouts(account.script->threads.front())));
  notes.add_waits(std::vector(awaited.tasks.begin() + 1, awaited.tasks.end()), [](const TaskView& task) {
    return cat("inside a task too: ", describe_view(*task.process), ", ", describe_whereabouts(*task.thread));
  });
  if (is_stranded_by_fork(*first.process)) add_harm_of_fork(*first.process, notes);
  notes.prescribe_cure();
  finding.threads = group_threads({first.process}, first.thread);
  std::erase_if(finding.threads, [](const ThreadGroup& group) { return group.stack.empty(); });
}

void add_ranks(const StallScene& scene, const Awaited& awaited, Finding& finding, StallNotes& notes) {
  if (!awaited.disagreement) return add_awaited_ranks(scene.own.threads.front(), awaited, notes);
  add_disagreement(*awaited.disagreement, finding, notes.evidence);
  finding.blame = blame_of(finding.stack);
}

}  // namespace

void word_stall(const StallAccount& account, const StallScene& scene, const Awaited& awaited,
                Finding& finding) {
  if (account.script != nullptr) return word_still_job(account, scene, awaited, finding);
  const ThreadView& training_thread = scene.own.threads.front();
  place_finding(training_thread, finding);
  finding.message = stall_message(account, scene.own,
                                  awaited.disagreement ? describe_disagreement(*awaited.disagreement)
                                                       : stall_state(account, training_thread));
  std::set<int> absent;
  for (const ProcessView* rank : awaited.absent_ranks) absent.insert(rank->rank.value_or(0));
  if (!absent.empty() && !awaited.disagreement)
    finding.message += cat("; it waits for ", describe_ranks(absent));
  finding.incident = incident_of(scene, awaited);

  StallNotes notes(finding);
  if (account.loop) notes.add("loop", cat("at ", describe_frame(*account.loop), ": ", account.loop->source));
  add_ranks(scene, awaited, finding, notes);
  add_awaited_children(awaited, training_thread.wait, notes);
  add_lock_holders(scene.own, notes);
  if (awaited.is_alone)
    notes.add("waits", "for no one: no other thread or child of the job's is left to wake it");
  const auto heir = std::ranges::find_if(
      awaited.tasks, [](const TaskView& task) { return is_stranded_by_fork(*task.process); });
  if (heir != awaited.tasks.end()) add_harm_of_fork(*heir->process, notes);
  if (is_stranded_by_fork(scene.own)) add_harm_of_fork(scene.own, notes);
  add_clues(account, training_thread.wait, notes);
  notes.prescribe_cure();
  // Where the calls are known, where each rank has come to rest only distracts.
  if (!awaited.disagreement) add_other_threads(scene, training_thread, finding);
}

void word_failed_collective(const StallScene& scene, const Awaited& awaited, Finding& finding) {
  place_finding(scene.own.threads.front(), finding);
  finding.message =
      cat(awaited.disagreement ? describe_disagreement(*awaited.disagreement) : "a collective did not end",
          ", and the job failed ",
          scene.own.steps > 0 ? cat("after step ", scene.own.steps) : "before its first step");
  StallNotes notes(finding);
  add_ranks(scene, awaited, finding, notes);
  notes.prescribe_cure();
}

void word_awaited(const std::string& waiter, const ProcessView& own, Finding& finding) {
  place_finding(own.threads.front(), finding);
  finding.incident = incident_at(own, own.threads.front());
  finding.message =
      cat(waiter, " has stalled on this process, which is ", describe_wait(own.threads.front().wait));
  StallNotes notes(finding);
  add_lock_holders(own, notes);
  if (is_stranded_by_fork(own)) add_harm_of_fork(own, notes);
  notes.prescribe_cure();
}

std::string describe_cleared_stall(double seconds) {
  return cat("the job went on, after a pause of ", format_seconds(seconds));
}

}  // namespace memvigil
