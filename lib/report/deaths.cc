#include "report/deaths.h"

#include <algorithm>
#include <csignal>

#include "report/signals.h"
#include "verdict/outcome.h"

namespace memvigil {
namespace {

// A live process writes every two seconds or more often, unless it thrashes.
constexpr double kLongestGapBeforeKill = 5;
constexpr double kSilenceOfTheDead = 120;
constexpr double kRankWriteInterval = 1.1;  // when it is steady

// The shell or the scheduler tells of a crash of the job's own command. These may be for memory.
bool may_be_for_memory(int signal) { return signal == SIGKILL || signal == SIGBUS || signal == SIGABRT; }

int64_t recorded_bytes(const ProcessRecord& process, const std::string& series) {
  const auto found = process.progress.bytes.find(series);
  return found == process.progress.bytes.end() ? 0 : found->second;
}

class KillAnalyzer {
 public:
  KillAnalyzer(const std::vector<ProcessRecord>& processes, const HostProbe& host_probe)
      : processes_(processes), host_probe_(host_probe), fates_(find_fates(processes)) {
    for (size_t index = 0; index < processes.size(); ++index) {
      const ProcessRecord& process = processes[index];
      first_of_host_.try_emplace(process.identity.host, &process);
      by_pid_[{process.identity.host, process.identity.pid}] = &process;
      const int signal = fates_[index].died_of.value_or(0);
      const bool is_news = process.identity.from_launcher ? may_be_for_memory(signal) : is_violent(signal);
      // A parent may clean up after a child that the kernel has killed.
      if ((process.ending ? is_news : has_vanished(process)) &&
          (!was_stopped(index) || was_running_out(process, Domain::host())))
        suspects_.push_back(index);
    }
    // The kernel picks the largest, and a death that was seen outranks one that is inferred.
    std::ranges::stable_sort(suspects_, std::greater(), [&](size_t index) {
      const ProcessRecord& process = processes_[index];
      return std::pair(process.ending.has_value(),
                       std::max(recorded_bytes(process, "host.resident"), recorded_bytes(process, "host")));
    });
  }

  std::vector<Death> deaths() {
    std::vector<Death> deaths;
    for (const size_t index : suspects_) {
      const ProcessRecord& process = processes_[index];
      Death death{index, process.ending ? process.ending->signal : std::nullopt};
      weigh_counter(death);
      death.is_rays_doing = death.oom_kills == 0 && was_killed_by_ray(index);
      if ((death.signal && !was_stopped(index) && !has_only_followed(death)) || death.oom_kills > 0 ||
          death.is_rays_doing)
        deaths.push_back(death);
    }
    // Once one is killed its peers are torn down, which is no news.
    if (deaths.empty()) add_unexplained(deaths);
    std::ranges::stable_sort(deaths, {}, [&](const Death& death) { return fates_[death.process].at; });
    return deaths;
  }

 private:
  // Whoever kills the job's own command from within does it as a user would.
  bool was_stopped(size_t index) const {
    return fates_[index].sender != nullptr && !processes_[index].identity.from_launcher;
  }

  // Ray's monitor looks four times a second, so a worker that it kills was last seen at the threshold or
  // close.
  bool was_killed_by_ray(size_t index) const {
    const ProcessRecord& process = processes_[index];
    const auto headroom = process.progress.headroom.find(Domain::host().name());
    if (headroom == process.progress.headroom.end() || headroom->second.limit.source != kRayLimit ||
        fates_[index].died_of.value_or(SIGKILL) != SIGKILL)
      return false;
    const bool is_by_parent = fates_[index].sent == SIGKILL && fates_[index].sender == parent_of(process);
    return was_running_out(process, Domain::host()) &&
           (is_by_parent ? !is_stopping(*fates_[index].sender, fates_[index].at)
                         : fates_[index].sender == nullptr &&
                               headroom->second.bytes <= headroom->second.limit.bytes / 20);
  }

  // Whether it had itself been told to end by about then.
  bool is_stopping(const ProcessRecord& process, double time) const {
    return std::ranges::any_of(processes_, [&](const ProcessRecord& other) {
      return std::ranges::any_of(other.signals, [&](const SignalEvent& event) {
        return event.is_sent && event.pid == process.identity.pid &&
               other.identity.host == process.identity.host &&
               other.identity.started + event.seconds <= time + kRankWriteInterval;
      });
    });
  }

  // A rank aborts when a collective fails, which the end of any other rank brings about.
  bool has_only_followed(const Death& death) const {
    const ProcessRecord& victim = processes_[death.process];
    if (death.signal != SIGABRT || !victim.identity.rank || is_worker(victim)) return false;
    if (std::ranges::any_of(processes_,
                            [](const ProcessRecord& one) { return has_active_alert(one, {"stall"}); }))
      return !victim.identity.from_launcher;
    for (size_t index = 0; index < processes_.size(); ++index) {
      const ProcessRecord& other = processes_[index];
      const Fate& fate = fates_[index];
      const bool is_peer =
          other.identity.rank && other.identity.rank != victim.identity.rank && !is_worker(other);
      const bool is_earlier =
          fate.died_of.value_or(SIGABRT) != SIGABRT
              ? last_sign_of_life(other) < fates_[death.process].at
              : std::pair(fate.at, index) < std::pair(fates_[death.process].at, death.process);
      if (is_peer && ended_badly(other) && fate.sender == nullptr && is_earlier) return true;
    }
    return false;
  }

  bool has_vanished(const ProcessRecord& process) const {
    if (process.identity.folded > 0 || !process.progress.oom_kills) return false;
    const auto alive = host_probe_.is_alive(process);
    return alive ? !*alive
                 : host_probe_.seconds_since_1970() - last_sign_of_life(process) > kSilenceOfTheDead;
  }

  const ProcessRecord* parent_of(const ProcessRecord& process) const {
    const auto found = by_pid_.find({process.identity.host, process.identity.ppid});
    return found == by_pid_.end() || found->second == &process ? nullptr : found->second;
  }

  // The first process of its launch. A shell in between leaves no record, and then the host's first stands
  // in.
  const ProcessRecord& root_of(const ProcessRecord& process) const {
    const ProcessRecord* top = &process;
    for (size_t depth = 0; depth < processes_.size() && parent_of(*top) != nullptr; ++depth)
      top = parent_of(*top);
    return top->ending ? *top : *first_of_host_.at(process.identity.host);
  }

  struct CounterEvidence {
    std::optional<int64_t> count;
    double rose_by = 0;  // no later than this, in seconds since 1970
  };

  // From those who outlived it, the launcher, or else the counter as it stands.
  CounterEvidence counter_after(const ProcessRecord& victim) const {
    const OomKills& before = *victim.progress.oom_kills;
    CounterEvidence evidence;
    std::optional<double> seen_to_rise;
    for (const ProcessRecord& process : processes_) {
      const auto& kills = process.progress.oom_kills;
      if (!kills || kills->machine != before.machine || kills->counter != before.counter ||
          kills->cgroup != before.cgroup)
        continue;
      evidence.rose_by = std::max(evidence.rose_by, last_sign_of_life(process));
      if (kills->count <= before.count || !kills->rose_at) continue;
      evidence.count = std::max(kills->count, evidence.count.value_or(0));
      seen_to_rise =
          std::min(process.identity.started + *kills->rose_at, seen_to_rise.value_or(evidence.rose_by));
    }
    evidence.rose_by = seen_to_rise.value_or(evidence.rose_by);
    const auto& root_ending = root_of(victim).ending;
    if (root_ending && root_ending->oom_kills.contains(before.counter)) {
      evidence.count = root_ending->oom_kills.at(before.counter);
    } else if (!evidence.count) {
      evidence.count = host_probe_.count_now(before);
    }
    return evidence;
  }

  void weigh_counter(Death& death) {
    const ProcessRecord& process = processes_[death.process];
    const auto& before = process.progress.oom_kills;
    if (!before || death.signal.value_or(SIGKILL) != SIGKILL) return;
    const CounterEvidence after = counter_after(process);
    if (!after.count) return;
    death.counter_stood_still = *after.count <= before->count;
    // Others may share the cgroup, so for a death that nobody saw, the time and the last figures must fit
    // too.
    const bool fits = death.signal || (after.rose_by - last_sign_of_life(process) <= kLongestGapBeforeKill &&
                                       was_running_out(process, Domain::host()));
    int64_t& explained = kills_explained_[{before->machine + before->counter, *after.count}];
    if (!fits || *after.count - before->count <= explained) return;
    ++explained;
    death.oom_kills = *after.count - before->count;
  }

  // Pools and launchers end their workers by signal as a matter of course, which also leaves no record.
  void add_unexplained(std::vector<Death>& deaths) {
    for (const size_t index : suspects_) {
      const ProcessRecord& process = processes_[index];
      if (process.ending || was_stopped(index)) continue;
      const auto& root_ending = root_of(process).ending;
      Death death{index};
      // A shell passes on its command's signal as 128 + N.
      const int root_code = root_ending ? root_ending->exit_code.value_or(0) : 0;
      if (may_be_for_memory(root_code - 128)) death.signal = root_code - 128;
      const bool is_own_fault = was_running_out(process, Domain::shm()) && root_code != 0;
      const bool leads = process.progress.steps > 0 || &root_of(process) == &process;
      const bool is_suspect =
          leads && (!root_ending || (root_code != 0 && !may_be_cancelled(process, root_code)));
      if (!death.signal && !is_own_fault && (!is_suspect || followed_a_failure(process))) continue;
      weigh_counter(death);
      deaths.push_back(death);
      if (death.signal) return;
    }
  }

  // A starter that gets SIGTERM or SIGINT passes it on and fails, and its ranks vanish together.
  bool may_be_cancelled(const ProcessRecord& victim, int root_code) const {
    if (root_code > 128) return root_code - 128 == SIGTERM || root_code - 128 == SIGINT;
    return !was_running_out(victim, Domain::host()) &&
           !has_active_alert(victim, {"alloc_failed", "oversized"}) &&
           std::ranges::none_of(processes_, [&](const ProcessRecord& process) {
             return process.progress.steps > 0 && &process != &victim &&
                    (process.ending ||
                     last_sign_of_life(process) > last_sign_of_life(victim) + 2 * kRankWriteInterval);
           });
  }

  bool followed_a_failure(const ProcessRecord& victim) const {
    return std::ranges::any_of(processes_, [&](const ProcessRecord& process) {
      return process.progress.steps > 0 && process.ending && process.ending->exit_code.value_or(0) != 0 &&
             last_sign_of_life(process) < last_sign_of_life(victim) + kRankWriteInterval;
    });
  }

  const std::vector<ProcessRecord>& processes_;
  const HostProbe& host_probe_;
  const std::vector<Fate> fates_;
  std::map<std::pair<std::string_view, int>, const ProcessRecord*> by_pid_;
  std::map<std::string_view, const ProcessRecord*> first_of_host_;
  std::vector<size_t> suspects_;
  std::map<std::pair<std::string, int64_t>, int64_t> kills_explained_;
};

}  // namespace

std::vector<Death> find_deaths(const std::vector<ProcessRecord>& processes, const HostProbe& host_probe) {
  return KillAnalyzer(processes, host_probe).deaths();
}

bool was_running_out(const ProcessRecord& process, Domain domain) {
  const std::string name = domain.name();
  const auto headroom = process.progress.headroom.find(name);
  if (headroom == process.progress.headroom.end()) return false;
  const int64_t untouched = recorded_bytes(process, name) - recorded_bytes(process, name + ".resident");
  const int64_t near = headroom->second.limit.bytes / (domain == Domain::host() ? 3 : 20);
  return headroom->second.bytes - std::max<int64_t>(untouched, 0) <= near;
}

}  // namespace memvigil
