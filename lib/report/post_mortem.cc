#include "report/post_mortem.h"

#include <algorithm>
#include <csignal>

#include "alert/cures/limit_cures.h"
#include "alert/peak_words.h"
#include "alert/ranks.h"
#include "alert/request_words.h"
#include "alert/wording.h"
#include "base/text.h"
#include "base/units.h"
#include "detect/anatomy.h"
#include "report/failed_collectives.h"
#include "report/job_peak.h"
#include "report/signals.h"
#include "report/words.h"
#include "verdict/outcome.h"

namespace memvigil {
namespace {

std::string bytes_text(int64_t bytes) { return format_bytes(static_cast<double>(bytes)); }

// Whether the death followed from the request. One that was granted kills by being filled. One that was
// refused can make a program abort or crash at once, but brings no SIGKILL.
bool follows_from(const Finding& request, const ProcessRecord& process, const Death& death) {
  constexpr double kLongestLastWords = 5;
  if (!request.active || !is_of_request(request) || death.signal == SIGBUS) return false;
  if (death.oom_kills > 0 || death.signal == SIGKILL) {
    return !death.counter_stood_still && std::ranges::any_of(process.sites, [&](const Site& site) {
      return site.live_bytes >= static_cast<int64_t>(request.bytes) &&
             is_same_place(blame_of(site.stack).value_or(Frame()), request.blame.value_or(Frame()));
    });
  }
  // Only a request's first time is recorded, but a step since its last would have ended it.
  const auto& points = process.history.points();
  return (request.count > 1 && process.progress.steps > 0) || points.empty() ||
         points.back().seconds - request.seconds < kLongestLastWords;
}

const Finding* fatal_request(const ProcessRecord& process, const Death& death) {
  const auto found =
      std::find_if(process.findings.rbegin(), process.findings.rend(),
                   [&](const Finding& finding) { return follows_from(finding, process, death); });
  return found == process.findings.rend() ? nullptr : &*found;
}

std::string limit_text(const ProcessRecord& process, Domain domain) {
  const auto headroom = process.progress.headroom.find(domain.name());
  return headroom == process.progress.headroom.end() ? "its limit" : describe_limit(headroom->second.limit);
}

// No limit but RAM was in sight, the job was far from it, and the cgroup's own counter rose.
bool met_hidden_limit(const ProcessRecord& process) {
  const auto headroom = process.progress.headroom.find(Domain::host().name());
  return headroom != process.progress.headroom.end() && headroom->second.limit.source == "RAM" &&
         !was_running_out(process, Domain::host()) &&
         !process.progress.oom_kills->counter.starts_with("/proc");
}

std::string manner_of_death(const Death& death) {
  if (!death.signal) return "a signal or a crash ended the process";
  if (death.signal == SIGABRT) return "the process aborted";
  return cat(signal_name(*death.signal), " ended the process");
}

// The message, and the evidence for it. Returns whether memory was the cause, or likely so.
bool word_verdict(Finding& finding, const ProcessRecord& process, const Death& death) {
  const std::string when = process.progress.steps > 0
                               ? cat(" after step ", format_count(process.progress.steps))
                               : cat(" after ", format_seconds(process.progress.seconds));
  finding.message = manner_of_death(death) + when;
  const auto why = [&](const std::string& text) { finding.notes.push_back({"why", text}); };
  if (death.oom_kills > 0) {
    finding.message = cat(
        "the kernel's OOM killer ended the process", when, ": host memory ran out at ",
        met_hidden_limit(process) ? "a limit that it could not see" : limit_text(process, Domain::host()));
    why(cat("oom_kill rose by ", death.oom_kills, " in ", process.progress.oom_kills->counter));
    if (met_hidden_limit(process))
      why("RAM had room, so a cgroup outside the container may have a limit, which --limit can name");
    return true;
  }
  if (death.is_rays_doing) {
    finding.message =
        cat("Ray killed the process", when, ": host memory reached ", limit_text(process, Domain::host()));
    why("Ray kills workers once the node's memory passes RAY_memory_usage_threshold");
    return true;
  }
  if (death.signal.value_or(SIGBUS) == SIGBUS && was_running_out(process, Domain::shm())) {
    finding.domain = Domain::shm();
    finding.message += cat(": shared memory likely ran out at ", limit_text(process, Domain::shm()));
    prescribe(finding, limit_cures(), {.shm_ran_out = true});
    return true;
  }
  if (const Finding* request = fatal_request(process, death)) {
    finding.domain = request->domain;
    why(cat("probably because ", request->message));
    return true;
  }
  if (death.signal.value_or(SIGKILL) != SIGKILL) {
    why(has_active_alert(process, {"alloc_failed", "oversized"})
            ? "it lived on after the request that failed, and nothing else points to memory"
            : "nothing shows that memory ran out");
    return false;
  }
  if (death.counter_stood_still) {
    why("the kernel counted no OOM kill, so a person, a scheduler or another program may have sent the "
        "signal");
    return false;
  }
  const bool was_close = was_running_out(process, Domain::host());
  if (was_close) finding.message += cat(": probably an OOM kill, near ", limit_text(process, Domain::host()));
  why(was_close ? "host memory was running out; the kernel's log (dmesg) would say for sure"
                : "nothing shows that memory ran out");
  return was_close;
}

// How far the floor has moved since the second step, by which the optimizer has its state.
void add_change_of_floor(Finding& finding, const ProcessRecord& process) {
  const std::string series = finding.domain == Domain::host() ? "host.resident" : finding.domain.name();
  std::vector<HistoryPoint> points = process.history.points();
  std::erase_if(points, [&](const HistoryPoint& point) {
    return !point.series.contains(series) || (process.progress.steps > 0 && point.step < 2);
  });
  if (points.size() < 2) return;
  const HistoryPoint& first = points.front();
  const HistoryPoint& last = points.back();
  const auto grown = static_cast<double>(last.series.at(series).low - first.series.at(series).low);
  const double seconds = std::max(last.seconds - first.seconds, 1e-3);
  finding.bytes_per_second = grown / seconds;
  std::string span = cat("over the last ", format_seconds(seconds));
  if (last.step > first.step) {
    finding.bytes_per_step = grown / static_cast<double>(last.step - first.step);
    span = cat("over steps ", format_count(first.step), '-', format_count(last.step), " (",
               format_change(*finding.bytes_per_step), " per step)");
  }
  finding.notes.push_back({"grew", cat(format_change(grown), ' ', span)});
}

void add_last_record(Finding& finding, const ProcessRecord& process) {
  const Progress& progress = process.progress;
  const std::string name = finding.domain.name();
  const auto held = progress.bytes.find(finding.domain.is_device() ? name : name + ".resident");
  if (held == progress.bytes.end()) return;
  finding.bytes = std::max<int64_t>(held->second, 0);
  std::string text = cat("it held ", bytes_text(held->second));
  if (const auto headroom = progress.headroom.find(name); headroom != progress.headroom.end())
    text += cat(", and ", bytes_text(headroom->second.bytes), " was left of ",
                describe_limit(headroom->second.limit));
  finding.notes.push_back({"last", text});
}

using Processes = std::vector<const ProcessRecord*>;

// Those whose own verdict is that their growth is a good part of what ran out.
Processes growers_among(Processes sharers, Domain domain, int64_t held) {
  const int64_t share = held / std::ssize(sharers);
  std::erase_if(sharers,
                [&](const ProcessRecord* sharer) { return !is_explained_by_growth(*sharer, domain, share); });
  return sharers;
}

// The kernel's choice of victim says little of the cause, so all that shared the limit are weighed.
bool explain_by_job_peak(Finding& finding, const Processes& sharers, int64_t limit) {
  const auto peak = sum_peaks(sharers, limit);
  // Else another program has most of it.
  if (!peak || peak->bytes < limit / 2 || !growers_among(sharers, Domain::host(), peak->bytes).empty())
    return false;
  word_does_not_fit(finding, *peak);
  blame_largest_part(finding, *peak);
  return true;
}

// The last alert is the one that is read, so it takes over all that is known of the leak.
bool explain_by_leak(Finding& finding, const Processes& growers) {
  const Finding* leak = nullptr;
  for (const ProcessRecord* grower : growers) {
    for (const Finding& known : grower->findings) {
      if (known.kind == Kind::kLeak && known.active && counts_against(known.domain, finding.domain) &&
          (leak == nullptr ||
           std::pair(!known.is_note(), known.bytes) > std::pair(!leak->is_note(), leak->bytes)))
        leak = &known;
    }
  }
  if (leak == nullptr) return false;
  finding.notes.push_back({"cause", cat("a leak, in which ", leak->message)});
  finding.leak_class = leak->leak_class;
  finding.bytes_per_step = leak->bytes_per_step;
  finding.bytes_per_second = leak->bytes_per_second;
  finding.stack = leak->stack;
  finding.holder = leak->holder;
  if (!leak->advice.empty()) share_cure(finding, *leak);
  return true;
}

// A JVM collects hard only near its own limit, so it never learns of a lower one.
bool explain_by_java_heap(Finding& finding, const ProcessRecord& process, const Limit& limit) {
  const auto heap = process.progress.limits.find(kJavaHeapLimit);
  // The figure that a JVM gives leaves out a part of its heap, and it needs memory besides.
  if (heap == process.progress.limits.end() || heap->second.bytes < limit.bytes - limit.bytes / 10)
    return false;
  finding.leak_class = LeakClass::kDoesNotFit;
  finding.notes.push_back({"cause", cat("the Java heap may grow to ", bytes_text(heap->second.bytes),
                                        " (-Xmx), which does not fit in ", describe_limit(limit))});
  prescribe(finding, limit_cures(), {.limit_below_java_heap = limit.bytes});
  add_last_record(finding, process);
  return true;
}

Finding post_mortem_of(const Run& run, const ProcessRecord& process, const Death& death) {
  Finding finding{.id = cat(process.identity.host, ':', process.identity.pid, ":killed"),
                  .kind = Kind::kKilled,
                  .step = process.progress.steps > 0 ? std::optional(process.progress.steps) : std::nullopt,
                  .seconds = process.progress.seconds,
                  .phase = process.progress.phase};
  const bool for_memory = word_verdict(finding, process, death);
  const auto headroom = process.progress.headroom.find(Domain::host().name());
  const Finding* request = fatal_request(process, death);
  const bool ran_out = for_memory && request == nullptr;
  const Processes sharers = sharers_of_limit(run.processes, process, finding.seconds);
  if (for_memory && finding.domain == Domain::host() && headroom != process.progress.headroom.end()) {
    // A JVM that commits its whole heap at once makes a request, too.
    if ((ran_out || death.oom_kills > 0) && explain_by_java_heap(finding, process, headroom->second.limit))
      return finding;
    if (ran_out && explain_by_job_peak(finding, sharers, headroom->second.limit.bytes)) {
      finding.bytes = finding.peak->bytes;
      return finding;
    }
  }
  if (for_memory || death.signal.value_or(SIGKILL) == SIGKILL) add_last_record(finding, process);
  if (!for_memory) return finding;
  const Processes growers =
      ran_out ? growers_among(sharers, finding.domain, static_cast<int64_t>(finding.bytes)) : Processes();
  if (!explain_by_leak(finding, growers)) add_change_of_floor(finding, process);
  std::vector<Site> sites = process.sites;
  std::erase_if(sites, [&](const Site& site) { return !counts_against(site.domain, finding.domain); });
  add_largest_sites(finding, sites);
  if (request != nullptr) {
    finding.stack = request->stack;
    if (!request->advice.empty()) share_cure(finding, *request);
  }
  if (ran_out && finding.stack.empty() && !sites.empty())
    finding.stack =
        std::ranges::max(sites, {}, growers.empty() ? &Site::live_bytes : &Site::grown_bytes).stack;
  finding.blame = blame_of(finding.stack);
  return finding;
}

// One line for the ranks and trainers that ended after it.
void add_aftermath(Finding& finding, const std::vector<ProcessRecord>& processes, size_t victim) {
  const std::vector<Fate> fates = find_fates(processes);
  struct Party {
    std::set<int> ranks;
    int64_t others = 0;
  };
  std::map<std::string, Party> parties;
  for (size_t index = 0; index < processes.size(); ++index) {
    const ProcessRecord& process = processes[index];
    const bool is_peer = (process.identity.rank && !is_worker(process)) ||
                         (process.identity.ppid == processes[victim].identity.ppid &&
                          process.identity.host == processes[victim].identity.host);
    const bool was_stopped = fates[index].sender != nullptr;
    if (index == victim || !is_peer || fates[index].at < last_sign_of_life(processes[victim]) - 2 ||
        !(was_stopped || ended_badly(process)))
      continue;
    Party& party = parties[was_stopped ? cat(" stopped by the job, with ", signal_name(fates[index].sent))
                                       : " failed too"];
    process.identity.rank && !is_worker(process) ? void(party.ranks.insert(*process.identity.rank))
                                                 : void(++party.others);
  }
  std::string text;
  for (const auto& [end, party] : parties) {
    text +=
        cat(text.empty() ? "" : "; ",
            party.ranks.empty() ? counted(party.others, "other process", "es") : describe_ranks(party.ranks),
            end);
  }
  if (!text.empty()) finding.notes.push_back({"then", text});
}

}  // namespace

void add_post_mortems(Run& run, const HostProbe& host_probe) {
  add_reaped_endings(run.processes);
  add_failed_collective(run.processes);
  const std::vector<Death> deaths = find_deaths(run.processes, host_probe);
  const auto known_victims =
      std::ranges::count_if(deaths, [](const Death& death) { return death.oom_kills > 0; });
  const ProcessRecord* first_victim = nullptr;
  for (const Death& death : deaths) {
    ProcessRecord& process = run.processes[death.process];
    if (has_active_alert(process, {"killed"})) continue;
    Finding finding = post_mortem_of(run, process, death);
    // Unless every victim is known, an unknown one may have been the first.
    if (death.oom_kills > 0 && death.oom_kills <= known_victims && run.processes.size() > 1) {
      if (first_victim == nullptr) first_victim = &process;
      finding.notes.insert(
          finding.notes.begin() + 1,
          {"first",
           cat("the kernel chose ", describe_process(first_victim->identity, first_victim->progress.label))});
    }
    if (&death == deaths.data()) add_aftermath(finding, run.processes, death.process);
    process.findings.push_back(std::move(finding));
  }
  // A process knows only its own parts.
  for (ProcessRecord& process : run.processes) {
    for (Finding& finding : process.findings) {
      const auto limit = process.progress.limits.find(Domain::host().name());
      if (finding.kind == Kind::kOverLimit && run.processes.size() > 1 &&
          limit != process.progress.limits.end())
        explain_by_job_peak(finding, sharers_of_limit(run.processes, process, finding.seconds),
                            limit->second.bytes);
    }
  }
  end_handled_failures(run.processes);
}

}  // namespace memvigil
