#include "alert/thread_words.h"

#include <algorithm>
#include <map>
#include <set>

#include "alert/names.h"
#include "alert/ranks.h"
#include "base/text.h"
#include "detect/loop_position.h"
#include "detect/wait_reason.h"

namespace memvigil {
namespace {

constexpr std::array<std::string_view, kWaitNames.size()> kWaitWords{"waiting",
                                                                     "running",
                                                                     "waiting for a lock",
                                                                     "waiting to be woken",
                                                                     "asleep",
                                                                     "waiting on a pipe",
                                                                     "waiting on a socket",
                                                                     "waiting on descriptors",
                                                                     "waiting for a thread or process to end",
                                                                     "waiting for a disk",
                                                                     "stopped",
                                                                     "waiting for input",
                                                                     "waiting for a request",
                                                                     "waiting for the loader",
                                                                     "in a collective",
                                                                     "waiting for the ranks to meet",
                                                                     "waiting for the device"};

struct GroupMember {
  const ProcessView* process;
  const ThreadView* thread;
};

std::string describe_processes(const std::vector<GroupMember>& members) {
  std::set<const ProcessView*> processes;
  std::set<int> ranks;
  size_t workers = 0;
  bool has_helpers = false;
  for (const auto& [process, thread] : members) {
    if (!processes.insert(process).second) continue;
    if (process->rank) ranks.insert(*process->rank);
    workers += process->role == ProcessRole::kLoaderWorker ? 1 : 0;
    has_helpers |= !process->label.empty();
  }
  if (processes.size() == 1) return describe_view(*members.front().process);
  if (workers == 0 && !has_helpers && ranks.size() == processes.size()) return describe_ranks(ranks);
  return cat(processes.size(), workers == processes.size() ? " loader workers" : " processes",
             ranks.empty() ? cat(" (pid ", members.front().process->pid, " and others)")
                           : cat(" of ", describe_ranks(ranks)));
}

std::string describe_members(const std::vector<GroupMember>& members) {
  const auto is_main = [](const GroupMember& member) { return member.thread->tid == member.process->pid; };
  const ThreadView& first = *members.front().thread;
  if (std::ranges::all_of(members, is_main)) return describe_processes(members);
  return cat(describe_processes(members), ", ",
             members.size() == 1 ? cat("thread ", first.tid) : cat(members.size(), " threads"));
}

int interest_in(const ThreadGroup& group) {
  if (group.stack.empty()) return 0;
  return std::ranges::any_of(job_frames(group.stack), &Frame::user) ? 2 : 1;
}

// In call order: the job's last two lines, what the last one called, and where that waits.
std::vector<std::string> leading_frames(const Stack& stack) {
  constexpr size_t kJobLines = 2;
  Stack telling = job_frames(stack);
  if (telling.empty()) telling = stack;
  telling.resize(std::min(telling.size(), kJobLines));
  const auto line = std::ranges::find(stack, telling.front());
  if (line - stack.begin() > 1) telling.insert(telling.begin(), *(line - 1));
  if (line != stack.begin()) telling.insert(telling.begin(), stack.front());
  std::vector<std::string> lines;
  std::transform(telling.rbegin(), telling.rend(), std::back_inserter(lines), describe_frame);
  return lines;
}

}  // namespace

std::string_view describe_wait(Wait wait) { return kWaitWords[static_cast<size_t>(wait)]; }

std::string describe_wait(Wait wait, const Stack& stack) {
  return std::string(wait == Wait::kCollective && is_point_to_point(stack) ? "in a send or a receive"
                                                                           : describe_wait(wait));
}

std::string describe_whereabouts(const ThreadView& thread) {
  const auto place = blame_of(thread.stack);
  return cat(describe_wait(thread.wait, thread.stack), place ? cat(" at ", describe_frame(*place)) : "",
             thread.handling.empty() ? "" : ", while it handles ", printable(thread.handling));
}

std::string describe_view(const ProcessView& process) {
  const std::string rank = process.rank ? cat("rank ", *process.rank) : "";
  const std::string name =
      cat(printable(process.label), process.label.empty() || rank.empty() ? "" : " of ", rank);
  return name.empty() ? cat("pid ", process.pid) : cat(name, " (pid ", process.pid, ')');
}

std::vector<ThreadGroup> group_threads(const std::vector<const ProcessView*>& processes,
                                       const ThreadView* without) {
  std::map<std::string, size_t> places;
  std::vector<std::vector<GroupMember>> alike;
  for (const ProcessView* process : processes) {
    for (const ThreadView& thread : process->threads) {
      if (&thread == without) continue;
      std::string key(name_of(thread.wait));
      for (const Frame& frame : thread.stack) key += cat('\n', frame.file, ':', frame.line, frame.function);
      const size_t index = places.try_emplace(std::move(key), alike.size()).first->second;
      alike.resize(places.size());
      alike[index].push_back({process, &thread});
    }
  }
  std::vector<ThreadGroup> groups;
  for (const auto& members : alike) {
    const ThreadView& first = *members.front().thread;
    groups.push_back({describe_members(members), std::ssize(members), first.wait, first.stack});
  }
  // What few threads do is more telling than what all do.
  std::ranges::stable_sort(groups, {}, [](const ThreadGroup& group) {
    return std::pair(-interest_in(group), group.stack.empty() ? 0 : group.count);
  });
  return groups;
}

std::string describe_frameless(const std::vector<ThreadGroup>& groups) {
  int64_t count = 0;
  std::string waits;
  for (const ThreadGroup& group : groups) {
    if (!group.stack.empty()) continue;
    count += group.count;
    waits += cat(waits.empty() ? "" : ", ", group.count, ' ', describe_wait(group.wait));
  }
  return count == 0 ? "" : cat(count, count == 1 ? " thread" : " threads", " without frames: ", waits);
}

std::vector<Note> summarize_threads(const std::vector<ThreadGroup>& groups, const Stack& shown) {
  constexpr int64_t kShownGroups = 3;
  std::vector<Note> notes;
  int64_t with_frames = 0;
  for (const ThreadGroup& group : groups) {
    if (!shown.empty() && std::ranges::equal(group.stack, shown, is_same_place)) {
      notes.push_back(
          {"also", cat(group.who, ": ", describe_wait(group.wait, group.stack), ", at the same place")});
      continue;
    }
    if (group.stack.empty() || ++with_frames > kShownGroups) continue;
    notes.push_back({"also", cat(group.who, ": ", describe_wait(group.wait, group.stack))});
    for (const std::string& line : leading_frames(group.stack)) notes.push_back({"", cat("  ", line)});
  }
  if (with_frames > kShownGroups)
    notes.push_back({"also", cat(with_frames - kShownGroups, " more stacks, in memvigil report --json")});
  if (const std::string rest = describe_frameless(groups); !rest.empty()) notes.push_back({"also", rest});
  return notes;
}

}  // namespace memvigil
