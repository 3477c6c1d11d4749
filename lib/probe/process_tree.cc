#include "probe/process_tree.h"

#include <unistd.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "probe/identity.h"
#include "probe/page_map.h"

namespace memvigil {
namespace {

bool is_of_same_job(int pid) {
  return has_memvigil_preloaded(pid) &&
         read_initial_variable(pid, "MEMVIGIL_RUN_ID") == read_initial_variable(getpid(), "MEMVIGIL_RUN_ID");
}

int find_root_of_job() {
  int pid = getpid();
  for (auto stat = read_process_stat(pid); stat && stat->ppid > 0; stat = read_process_stat(pid)) {
    // The parent of an orphan is a stranger.
    const bool is_copy =
        stat->forked && read_link(cat("/proc/", pid, "/exe")) == read_link(cat("/proc/", stat->ppid, "/exe"));
    if (!is_copy && !is_of_same_job(stat->ppid)) break;
    pid = stat->ppid;
  }
  return pid;
}

}  // namespace

void ProcessTree::span_slurm_step() {
  if (std::exchange(spans_step_, true)) return;
  int pid = getpid();
  for (auto stat = read_process_stat(pid); stat; stat = read_process_stat(pid = stat->ppid)) {
    if (stat->name != "slurmstepd") continue;
    members_.try_emplace(pid);
    return;
  }
}

void ProcessTree::find_members() {
  if (!members_.contains(getpid())) members_.insert({{getpid(), {getppid()}}, {find_root_of_job(), {}}});
  const std::map<int, int>& parents = table_.parents();
  for (size_t before = 0; before != members_.size();) {
    before = members_.size();
    for (const auto& [pid, ppid] : parents) {
      if (members_.contains(ppid)) members_[pid].ppid = ppid;
    }
  }
}

bool ProcessTree::is_fork_of_a_member(int pid, const Member& member) const {
  return members_.contains(member.ppid) && read_process_stat(pid).value_or(ProcessStat()).forked;
}

// False if it has gone.
bool ProcessTree::read_member(int pid, Member& member) {
  const auto memory = read_process_memory(pid);
  if (!memory) return pid == getpid();
  member.memory = *memory;
  // Until it has been measured, a fork is taken to have nothing of its own.
  if (!member.measured_at) member.counted_elsewhere = is_fork_of_a_member(pid, member) ? member.mapped() : 0;
  shared_or_written_ +=
      memory->shared + keyed_number(read_file(cat("/proc/", pid, "/io")).value_or(""), "wchar").value_or(0);
  return true;
}

// What a fork still shares is its parent's. Unlike PSS, that sum stays put as workers come and go.
void ProcessTree::measure_overlap(int pid, Member& member, double now) {
  member.measured_at = now;
  member.counted_elsewhere = 0;
  const bool forked = is_fork_of_a_member(pid, member);
  const ProcessMemory& memory = member.memory;
  if (members_.size() == 1 || (!forked && memory.shared < 4 * kMiB)) return;
  // Where sharing cannot be measured, as under gVisor, a fork's own is what it has gained.
  if (!member.first_resident)
    member.first_resident = std::min(memory.resident, forked ? members_.at(member.ppid).memory.resident : 0);
  const auto sharing =
      read_page_sharing(cat("/proc/", pid), memory.mapped)
          .value_or(PageSharing{std::max<int64_t>(memory.resident - *member.first_resident, 0)});
  member.counted_elsewhere =
      std::max<int64_t>(memory.shared - sharing.own_part_of_shm.value_or(memory.shared), 0);
  if (forked) member.counted_elsewhere += memory.resident - std::min(sharing.private_bytes, memory.resident);
}

void ProcessTree::read(double now, double share) {
  find_members();
  shared_or_written_ = 0;
  std::vector<std::pair<double, int>> by_staleness;
  for (auto entry = members_.begin(); entry != members_.end();) {
    if (!read_member(entry->first, entry->second)) {
      entry = members_.erase(entry);
      continue;
    }
    by_staleness.emplace_back(entry->second.measured_at.value_or(-1), entry->first);
    ++entry;
  }

  overlap_credit_ = std::min(overlap_credit_ + (now - read_at_) * share, 0.02);
  read_at_ = now;
  std::ranges::sort(by_staleness);
  for (const auto& [measured_at, pid] : by_staleness) {
    if (overlap_credit_ <= 0) break;
    const int64_t start = thread_cpu_nanoseconds();
    measure_overlap(pid, members_[pid], now);
    overlap_credit_ -= static_cast<double>(thread_cpu_nanoseconds() - start) * 1e-9;
  }

  others_bytes_ = 0;
  for (auto& [pid, member] : members_) {
    if (!member.first_bytes) member.first_bytes = member.bytes();
    others_bytes_ += member.bytes() - (pid == getpid() ? member.mapped() : 0);
  }
}

std::optional<ProcessTree::Grower> ProcessTree::largest_grower() const {
  std::optional<Grower> largest;
  for (const auto& [pid, member] : members_) {
    const int64_t grown = member.bytes() - member.first_bytes.value_or(0);
    if (pid != getpid() && grown > largest.value_or(Grower()).bytes) largest = {pid, grown};
  }
  return largest;
}

}  // namespace memvigil
