#include "cli/run/outside_process.h"

#include <algorithm>

#include "alert/forecast_words.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/run/unwatched.h"
#include "probe/identity.h"
#include "probe/limits.h"

namespace memvigil {
namespace {

Identity identity_in_run(int pid, const Settings& settings) {
  Identity identity = read_identity(pid);
  identity.run_id = settings.run_id;
  return identity;
}

std::string read_proc_file(int pid, std::string_view name) {
  return read_file(cat("/proc/", pid, '/', name)).value_or("");
}

}  // namespace

OutsideProcess::OutsideProcess(int pid, const Settings& settings, AlertSink& sink)
    : settings_(settings),
      name_(read_process_stat(pid).value_or(ProcessStat()).name),
      record_{identity_in_run(pid, settings)},
      began_(monotonic_seconds() - read_process_age(pid)),
      policy_({&sink}) {}

void OutsideProcess::observe(const ProcessMemory& memory, int64_t others) {
  const int pid = identity().pid;
  // A launch script moves into its cgroup before it starts the trainer, but may do so by exec.
  if (!is_missed())
    cgroups_ = find_memory_cgroups(read_proc_file(pid, "cgroup"), read_proc_file(getpid(), "mountinfo"));
  // What a process takes while it is young leaves no run file, with hooks or without.
  if (monotonic_seconds() - began_ >= kWatchedByAge) {
    lowest_ = std::min(memory.resident, lowest_.value_or(INT64_MAX));
    highest_ = std::max(highest_, memory.resident);
  }

  Round round{.moment = {0, monotonic_seconds() - began_},
              .has_other_processes = others > memory.resident / 20,
              .others_bytes = others,
              .input_bytes = keyed_number(read_proc_file(pid, "io"), "rchar").value_or(0)};
  std::vector<Budget>& budgets = round.budgets[Domain::host()];
  budgets = read_host_budgets(cgroups_, memory, settings_.limit, others);
  const Budget tightest_budget = tightest(budgets).value_or(Budget());
  round.observations = {{.moment = round.moment,
                         .domains = {{.headroom = tightest_budget.headroom()}},
                         .kernel = {memory.resident, memory.resident, 0, round.input_bytes}}};

  Progress& progress = record_.progress;
  progress.seconds = round.moment.seconds;
  progress.bytes["host.resident"] = memory.resident;
  if (const auto limit = smallest(budgets)) progress.limits["host"] = *limit;
  std::vector<Budget> fatal = budgets;
  std::erase_if(fatal, [](const Budget& budget) { return budget.sharers == Sharers::kJob; });
  if (const auto first = tightest(fatal)) progress.headroom["host"] = {first->limit, first->headroom()};
  progress.oom_kills = read_oom_kills(cgroups_);
  record_.history.add({0, progress.seconds, "", {{"host.resident", {memory.resident, memory.resident}}}});

  judge_.run(std::move(round));
  progress.kept["host"] = std::llround(verdict_on(verdicts_, Domain::host()).kept);
  check_limit(memory.resident + memory.shared, others);
}

// A process that is watched from within adds up the whole job too, and tells of it if it holds the most.
void OutsideProcess::check_limit(int64_t own, int64_t others) {
  const Finding* known = findings_.find(over_limit_id_);
  const int64_t told = known != nullptr ? static_cast<int64_t>(known->bytes) : 0;
  if (own + others <= std::max(settings_.limit.value_or(INT64_MAX), told) || own < others) return;
  Finding finding =
      known != nullptr ? *known : Finding{.kind = Kind::kOverLimit, .seconds = record_.progress.seconds};
  word_over_limit(finding, own + others, {settings_.limit.value_or(0), "--limit"});
  over_limit_id_ = findings_.put(std::move(finding));
}

void OutsideProcess::conclude() {
  // Only its parent learns how it ended. With no ending, a process that has gone was killed.
  const auto& kills = record_.progress.oom_kills;
  const bool may_be_killed = kills && read_oom_kill_count(*kills).value_or(kills->count) > kills->count;
  if (!may_be_killed) record_.ending = Ending();
  Round round = judge_.round();
  round.observations.clear();
  round.concludes = true;
  round.is_failing = may_be_killed;
  judge_.run(std::move(round));
}

bool OutsideProcess::is_missed() const {
  return !findings_.all().empty() || highest_ - lowest_.value_or(highest_) >= kSampledGrowth;
}

// One that has hooks and allocates nothing more is in no danger, but its report should show that.
bool OutsideProcess::is_worth_recording() const {
  return is_missed() || (identity().ppid == getpid() && record_.history.points().size() > 1);
}

ProcessRecord OutsideProcess::record() const {
  ProcessRecord record = record_;
  record.findings = findings_.all();
  if (is_missed())
    record.fault =
        cat("pid ", identity().pid, " (", name_, ") was watched only from outside, by the kernel's figures");
  return record;
}

std::optional<LeakCircumstances> OutsideProcess::evidence_of(const Leak& /*leak*/, bool /*at_once*/) {
  return LeakCircumstances{.interposed = false};
}

bool OutsideProcess::speaks_for(Domain /*domain*/, const Budget& budget, double job_bytes) {
  return 2 * static_cast<double>(budget.own) >= job_bytes;
}

}  // namespace memvigil
