// Processes that were killed from outside for their memory.
#include <array>

#include "base/masking.h"
#include "base/text.h"
#include "explain/fields.h"
#include "explain/rule.h"

namespace memvigil {
namespace {

Failure killed(std::string message, std::string_view settings) {
  return {.message = std::move(message), .notes = {set_by(settings)}};
}

std::optional<Failure> kernel_kill(std::string_view line) {
  const auto pid = number_after(line, "Killed process ");
  if (!pid) return std::nullopt;
  const bool cgroup = contains(line, "cgroup out of memory");
  const std::string_view why = cgroup                            ? "its cgroup reached its limit"
                               : contains(line, "Out of memory") ? "the machine ran out of memory"
                                                                 : "memory ran out";
  const std::string name = text_between(text_after(line, "Killed process "), "(", ")");
  Failure failure{.message = cat("the kernel killed ", masked_text(name), " (pid ", *pid, "): ", why)};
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

// "4211", "4211_7" or "4211.batch" at the start of the text, or nothing.
std::string_view slurm_id(std::string_view text) {
  std::string_view id = text.substr(0, std::min<size_t>(text.find_first_of(" |"), 40));
  id = id.substr(0, id.find_last_not_of('.') + 1);
  const std::string_view job = id.substr(0, id.find('.'));
  return !job.empty() && job.find_first_not_of("0123456789_+") == std::string_view::npos ? id : "";
}

Failure slurm_killed(std::string_view id) {
  const std::string_view what = id.empty() ? "the job" : contains(id, ".") ? "step " : "job ";
  return killed(cat("Slurm's memory limit killed ", what, id),
                cat("--mem or --mem-per-cpu; `sacct -j ", id.empty() ? "JOB" : id.substr(0, id.find('.')),
                    " -o JobID,MaxRSS,ReqMem` shows the peak beside it"));
}

std::optional<Failure> slurm_kill(std::string_view line) {
  for (const std::string_view label : {"StepId=", " in step ", "Step ", "Job "}) {
    if (const auto id = slurm_id(text_after(line, label)); !id.empty()) return slurm_killed(id);
  }
  return slurm_killed("");
}

// A job's state in sacct, seff or scontrol. Other programs have errors of the same name.
std::optional<Failure> slurm_state(std::string_view line) {
  const bool is_state = contains(line, "OUT_OF_ME+") || contains(line, "|OUT_OF_MEMORY") ||
                        contains(line, " 0:125") || contains(line, "State: OUT_OF_MEMORY") ||
                        contains(line, "JobState=OUT_OF_MEMORY") ||
                        (!slurm_id(line).empty() && contains(line, "  OUT_OF_MEMORY"));
  return is_state ? std::optional(slurm_killed(slurm_id(line))) : std::nullopt;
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
                "resources.limits.memory or docker's --memory");
}

std::optional<Failure> pod_evicted(std::string_view /*line*/) {
  return killed("the pod was evicted from a node that was low on memory", "resources.requests.memory");
}

std::optional<Failure> worker_killed(std::string_view line) {
  const auto pid = number_after(line, "(pid ");
  return Failure{.message = cat("a loader worker", pid ? cat(" (pid ", *pid, ')') : "",
                                " got SIGKILL, most likely for want of host memory")};
}

std::optional<Failure> sigkill(std::string_view /*line*/) {
  return Failure{.message = "a process got SIGKILL, perhaps for want of host memory",
                 .notes = {{"why",
                            "the kernel's OOM killer sends it, but so do time limits and `kill -9`; "
                            "`dmesg | memvigil explain` on that machine tells which"}}};
}

constexpr Story kWorkerVanished{"a worker process died without a word, perhaps for want of host memory",
                                "the kernel's OOM killer ends a process so, but a crash does too; "
                                "`dmesg | memvigil explain` on that machine tells which"};

// A shell says "Killed", or "job.sh: line 4: 1234 Killed      python train.py".
std::optional<Failure> shell_killed(std::string_view line) {
  const bool reported =
      line.ends_with("Killed") || (contains(line, " Killed  ") && size_before(line, " Killed  "));
  return reported ? sigkill(line) : std::nullopt;
}

std::optional<Failure> status_137(std::string_view line) {
  const std::string lower = lowercase(line);
  for (const std::string_view phrase : {"exit code ", "exit code: ", "exit code is ", "exit status ",
                                        "exit status: ", "exited with code ", "exited ("}) {
    if (number_after(lower, phrase) == 137) return sigkill(line);
  }
  return std::nullopt;
}

std::optional<Failure> torchrun_status(std::string_view line) {
  return contains(line, "exitcode") ? sigkill(line) : std::nullopt;
}

constexpr Story kRayKill{"Ray killed a worker on a node that was low on memory", "",
                         "the num_cpus and memory of tasks, which decide how many share a node"};
constexpr Story kLsfKill{"LSF's memory limit killed the job", "", "bsub -M and rusage[mem=...]"};
constexpr Story kPbsKill{"PBS's memory limit killed the job", "", "mem or vmem in qsub -l"};
constexpr Story kGridEngineKill{"Grid Engine's memory limit killed the job",
                                "it counts address space, not only RAM", "h_vmem in qsub -l"};
constexpr Story kCondorKill{"HTCondor stopped the job at its memory limit", "", "request_memory"};
constexpr Story kYarnKill{
    "YARN killed a container at its memory limit",
    "the limit covers native memory and Python workers as well as the heap",
    "spark.executor.memoryOverhead in Spark, or mapreduce.map.memory.mb and mapreduce.reduce.memory.mb"};
constexpr Story kEcsKill{"the container was killed at its memory limit", "",
                         "memory in the ECS task or Batch job definition"};
constexpr Story kMachineFull{"the job used up its cloud machine's memory", "", "the type of machine"};
constexpr Story kOomdKill{"systemd-oomd killed a group of processes for want of memory",
                          "it acts on memory pressure or swap use, before the kernel would",
                          "the thresholds that `oomctl` shows"};
constexpr Story kEarlyoomKill{"earlyoom ended a process: the machine was low on memory",
                              "it acts before the kernel would, and sends SIGTERM first", "earlyoom's -m"};
constexpr Story kUnitKilled{"the kernel killed a process of a systemd unit for want of memory", "",
                            "the unit's MemoryMax, if it has one"};

constexpr auto kKillRules = std::to_array<Rule>({
    {"Killed process ", Subject::kKernelKill, kernel_kill},
    {"memory: usage ", Subject::kKernelKill, cgroup_usage},
    {"oom_kill event", Subject::kSchedulerKill, slurm_event},
    {"oom-kill event", Subject::kSchedulerKill, slurm_event},
    {"Out Of Memory", Subject::kSchedulerKill, slurm_task},
    {"Exceeded job memory limit", Subject::kSchedulerKill, slurm_kill},
    {"Exceeded step memory limit", Subject::kSchedulerKill, slurm_kill},
    {"exceeded memory limit (", Subject::kSchedulerKill, slurm_kill, "), being killed"},
    {"exceeded virtual memory limit (", Subject::kSchedulerKill, slurm_kill, "), being killed"},
    {"OUT_OF_ME", Subject::kSchedulerKill, slurm_state},
    {"TERM_MEMLIMIT: ", Subject::kSchedulerKill, &kLsfKill},
    {"PBS: job killed: ", Subject::kSchedulerKill, &kPbsKill, "mem "},
    {"exceeds job hard limit ", Subject::kSchedulerKill, &kGridEngineKill, "h_vmem"},
    {"gone over cgroup memory limit", Subject::kSchedulerKill, &kCondorKill},
    {"killed by YARN for exceeding ", Subject::kClusterKill, &kYarnKill},
    {"running beyond physical memory limits", Subject::kClusterKill, &kYarnKill},
    {"beyond the 'PHYSICAL' memory limit", Subject::kClusterKill, &kYarnKill},
    {"beyond the 'VIRTUAL' memory limit", Subject::kClusterKill, &kYarnKill},
    {"due to memory pressure for /", Subject::kDaemonKill, &kOomdKill},
    {"due to memory used (", Subject::kDaemonKill, &kOomdKill, "swap used"},
    {"systemd-oomd killed ", Subject::kDaemonKill, &kOomdKill},
    {"sending SIG", Subject::kDaemonKill, &kEarlyoomKill, ", VmRSS "},
    {"unit has been killed by the OOM killer", Subject::kUnitKill, &kUnitKilled},
    {"Container killed due to memory usage", Subject::kContainerKill, &kEcsKill},
    {"use an instance type with more memory", Subject::kContainerKill, &kMachineFull},
    {"crashed after using all available RAM", Subject::kContainerKill, &kMachineFull},
    {"OOMKilled", Subject::kContainerKill, container_kill},
    {"low on resource: memory", Subject::kContainerKill, pod_evicted},
    {"due to the node running low on memory", Subject::kClusterKill, &kRayKill},
    {"killed due to memory pressure (OOM)", Subject::kClusterKill, &kRayKill},
    {"is killed by signal: Killed", Subject::kWorkerKilled, worker_killed},
    {"has abruptly died", Subject::kWorkerVanished, &kWorkerVanished},
    {"was terminated abruptly", Subject::kWorkerVanished, &kWorkerVanished},
    {"was unexpectedly terminated", Subject::kWorkerVanished, &kWorkerVanished, "worker"},
    {"Killed", Subject::kSigkill, shell_killed},
    {"Signal 9 (SIGKILL)", Subject::kSigkill, sigkill},
    {"on signal 9 (Killed)", Subject::kSigkill, sigkill},
    {"<Signals.SIGKILL: 9>", Subject::kSigkill, sigkill},
    {"terminated with signal SIGKILL", Subject::kSigkill, sigkill},
    {"exits with return code = -9", Subject::kSigkill, sigkill},
    {"SIGKILL(-9)", Subject::kSigkill, sigkill},
    {": -9)", Subject::kSigkill, torchrun_status},
    {": -9 (", Subject::kSigkill, torchrun_status},
    {" 137", Subject::kSigkill, status_137},
    {"(137)", Subject::kSigkill, status_137},
});

}  // namespace

std::span<const Rule> kill_rules() { return kKillRules; }

}  // namespace memvigil
