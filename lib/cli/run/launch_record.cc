#include "cli/run/launch_record.h"

#include <algorithm>

#include "base/files.h"
#include "base/masking.h"
#include "base/text.h"
#include "probe/cgroups.h"
#include "probe/identity.h"
#include "record/run_file.h"
#include "report/merge.h"

namespace memvigil {
namespace {

std::string launcher_file_for(const std::string& directory, const Identity& identity) {
  return cat(directory, "/launcher-", new_run_file_name(identity), kRunFileSuffix);
}

// A finished worker's alert may have been folded into another's.
bool has_record_of(const Run& run, const Finding& alert) {
  return std::ranges::any_of(run.processes, [&](const ProcessRecord& process) {
    return std::ranges::any_of(process.findings, [&](const Finding& known) {
      if (known.id == alert.id && known.bound_bytes) return true;  // a bound takes an alert back
      return !known.is_note() && (known.id == alert.id || likeness_of(known) == likeness_of(alert));
    });
  });
}

}  // namespace

LaunchRecord::LaunchRecord(const std::vector<std::string>& command, const Settings& settings)
    : record_{.identity = {.run_id = settings.run_id, .command = masked_command(command)}},
      directory_(settings.directory) {
  record_.progress.oom_kills = read_oom_kills(find_own_memory_cgroups());
}

void LaunchRecord::begin(pid_t job) {
  Identity identity = read_child_identity(job);
  identity.run_id = record_.identity.run_id;
  identity.command = record_.identity.command;
  identity.from_launcher = true;
  path_ = launcher_file_for(directory_, identity);
  record_.identity = std::move(identity);
}

void LaunchRecord::end(const Ending& ending) {
  record_.ending = ending;
  record_.progress.seconds = monotonic_seconds() - start_;
}

void LaunchRecord::complete(Run& run, std::vector<ProcessRecord> heard, const std::string& gap) {
  for (const ProcessRecord& process : run.processes) {
    const auto& kills = process.progress.oom_kills;
    if (!kills || !record_.ending || (process.ending && !process.ending->signal)) continue;
    if (const auto count = read_oom_kill_count(*kills)) record_.ending->oom_kills[kills->counter] = *count;
  }
  record_.fault = gap;
  if (!save() && gap.empty()) record_.fault = cat("no run file could be written (", error_text(errno), ')');
  add_launcher_view(run.processes, record_);
  for (ProcessRecord& view : heard) {
    const auto is_lost = [&](const Finding& alert) { return alert.active && !has_record_of(run, alert); };
    if (view.fault.empty() && std::ranges::none_of(view.findings, is_lost)) continue;
    if (view.fault.empty()) view.fault = cat("records of pid ", view.identity.pid, " are missing");
    view.identity.run_id = record_.identity.run_id;
    view.identity.from_launcher = true;
    replace_file(launcher_file_for(directory_, view.identity), encode_run_file(view));
    add_launcher_view(run.processes, std::move(view));
  }
}

bool LaunchRecord::save() const { return replace_file(path_, encode_run_file(record_)); }

}  // namespace memvigil
