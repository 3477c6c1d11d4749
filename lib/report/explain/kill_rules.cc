// Processes that were killed from outside for their memory.
#include <array>

#include "base/text.h"
#include "report/explain/failure.h"
#include "report/explain/fields.h"

namespace memvigil {
namespace {

Failure killed(std::string message, std::string_view how_to_raise) {
  return {.message = std::move(message),
          .advice = {std::string(kWatchAdvice),
                     cat("if it died early, it needs more: use fewer loader workers, or ", how_to_raise)}};
}

std::optional<Failure> kernel_kill(std::string_view line) {
  const auto pid = number_after(line, "Killed process ");
  if (!pid) return std::nullopt;
  const bool cgroup = contains(line, "cgroup out of memory");
  const std::string_view why = cgroup                            ? "its cgroup reached its limit"
                               : contains(line, "Out of memory") ? "the machine ran out of memory"
                                                                 : "memory ran out";
  const std::string name = text_between(text_after(line, "Killed process "), "(", ")");
  Failure failure = killed(cat("the kernel killed ", name, " (pid ", *pid, "): ", why),
                           cgroup ? "raise the limit of the container or job" : "run it with more RAM");
  if (const auto own = size_after(line, "anon-rss:")) {
    const uint64_t shared = size_after(line, "shmem-rss:").value_or(0);
    failure.notes.push_back(
        {"held", cat(format_size(*own), " of its own memory",
                     shared > 0 ? cat(" and ", format_size(shared), " of shared memory") : "")});
  }
  return failure;
}

std::optional<Failure> cgroup_usage(std::string_view line) {
  const auto usage = size_after(line, "memory: usage ");
  const auto limit = size_after(line, ", limit ");
  if (!usage || !limit) return std::nullopt;
  return Failure{
      .notes = {{"limit", cat("the cgroup used ", format_size(*usage), " of ", format_size(*limit))}}};
}

std::optional<Failure> slurm_kill(std::string_view line) {
  const auto step =
      split(text_after(line, contains(line, "StepId=") ? "StepId=" : " in step ").substr(0, 40), " ");
  const std::string_view id = step.empty() ? "" : step[0].substr(0, step[0].find_last_not_of('.') + 1);
  Failure failure = killed(cat("Slurm's memory limit killed ", id.empty() ? "the job" : cat("step ", id)),
                           "raise --mem or --mem-per-cpu");
  failure.advice.push_back(cat("compare peak and request: sacct -j ",
                               id.empty() ? "JOB" : id.substr(0, id.find('.')), " -o JobID,MaxRSS,ReqMem"));
  return failure;
}

std::optional<Failure> slurm_event(std::string_view line) {
  return number_after(line, "Detected ") > 0 ? slurm_kill(line) : std::nullopt;
}

std::optional<Failure> slurm_task(std::string_view line) {
  return contains(line, "srun:") ? slurm_kill(line) : std::nullopt;
}

std::optional<Failure> container_kill(std::string_view line) {
  if (contains(lowercase(text_after(line, "OOMKilled").substr(0, 10)), "false")) return std::nullopt;
  return killed("the container was killed at its memory limit",
                "raise resources.limits.memory or docker's --memory");
}

std::optional<Failure> pod_evicted(std::string_view /*line*/) {
  return killed("the pod was evicted from a node that was low on memory", "raise resources.requests.memory");
}

std::optional<Failure> ray_kill(std::string_view /*line*/) {
  return killed("Ray killed a worker on a node that was low on memory", "run fewer tasks on each node");
}

std::optional<Failure> worker_killed(std::string_view line) {
  const auto pid = number_after(line, "(pid ");
  return Failure{
      .message = cat("a loader worker", pid ? cat(" (pid ", *pid, ')') : "",
                     " got SIGKILL, most likely for want of host memory"),
      .notes = {{"why",
                 "workers slowly copy the Python objects of a dataset, since reading one writes its count"}},
      .advice = {"keep the dataset's index in NumPy or Arrow arrays, not in lists or dicts",
                 "lower num_workers or prefetch_factor, or raise the memory limit",
                 std::string(kWatchAdvice)}};
}

std::optional<Failure> sigkill(std::string_view /*line*/) {
  return Failure{
      .message = "a process got SIGKILL, perhaps for want of host memory",
      .notes = {{"why", "the kernel's OOM killer sends it, but so do time limits and `kill -9`"}},
      .advice = {"to be sure, on that machine: dmesg | memvigil explain", std::string(kWatchAdvice)}};
}

// A shell says "Killed", or "job.sh: line 4: 1234 Killed      python train.py".
std::optional<Failure> shell_killed(std::string_view line) {
  const bool reported =
      line.ends_with("Killed") || (contains(line, " Killed  ") && size_before(line, " Killed  "));
  return reported ? sigkill(line) : std::nullopt;
}

std::optional<Failure> status_137(std::string_view line) {
  const std::string lower = lowercase(line);
  for (const std::string_view phrase :
       {"exit code ", "exit code: ", "exit status ", "exited with code ", "exited ("}) {
    if (number_after(lower, phrase) == 137) return sigkill(line);
  }
  return std::nullopt;
}

std::optional<Failure> torchrun_status(std::string_view line) {
  return contains(line, "exitcode") ? sigkill(line) : std::nullopt;
}

constexpr std::array kKillRules{
    Rule{"Killed process ", Subject::kKernelKill, kernel_kill},
    Rule{"memory: usage ", Subject::kKernelKill, cgroup_usage},
    Rule{"oom_kill event", Subject::kSlurmKill, slurm_event},
    Rule{"oom-kill event", Subject::kSlurmKill, slurm_event},
    Rule{"Out Of Memory", Subject::kSlurmKill, slurm_task},
    Rule{"Exceeded job memory limit", Subject::kSlurmKill, slurm_kill},
    Rule{"Exceeded step memory limit", Subject::kSlurmKill, slurm_kill},
    Rule{"OOMKilled", Subject::kContainerKill, container_kill},
    Rule{"low on resource: memory", Subject::kContainerKill, pod_evicted},
    Rule{"due to the node running low on memory", Subject::kRayKill, ray_kill},
    Rule{"is killed by signal: Killed", Subject::kWorkerKilled, worker_killed},
    Rule{"Killed", Subject::kSigkill, shell_killed},
    Rule{"Signal 9 (SIGKILL)", Subject::kSigkill, sigkill},
    Rule{"on signal 9 (Killed)", Subject::kSigkill, sigkill},
    Rule{"<Signals.SIGKILL: 9>", Subject::kSigkill, sigkill},
    Rule{"terminated with signal SIGKILL", Subject::kSigkill, sigkill},
    Rule{": -9)", Subject::kSigkill, torchrun_status},
    Rule{": -9 (", Subject::kSigkill, torchrun_status},
    Rule{" 137", Subject::kSigkill, status_137},
    Rule{"(137)", Subject::kSigkill, status_137},
};

}  // namespace

std::span<const Rule> kill_rules() { return kKillRules; }

}  // namespace memvigil
