#include "cli/run/launchers_alerts.h"

#include <algorithm>

#include "alert/log.h"
#include "alert/names.h"
#include "alert/wording.h"
#include "base/text.h"
#include "cli/terminal.h"
#include "output/actions.h"
#include "output/alert_exports.h"
#include "report/failed_collectives.h"
#include "report/overview.h"

namespace memvigil {

bool has_exports(const Settings& settings) {
  return !settings.alert_file.empty() || !settings.syslog_socket.empty() || !settings.command.empty();
}

void export_alert(const Finding& finding, const ProcessRecord& process, const Settings& settings) {
  const auto warn = [](const std::string& message) { say_after_job(warning_line(message)); };
  const std::string who = describe_process(process.identity, process.progress.label);
  if (!settings.alert_file.empty())
    AlertLogger::to_file(settings.alert_file, warn).log(finding, alert_line(finding, process.identity));
  if (!settings.syslog_socket.empty())
    AlertLogger::to_syslog(settings.syslog_socket, warn).log(finding, syslog_line(finding, who));
  if (settings.command.empty() || !finding.active || !is_acted_on(finding, settings)) return;
  const auto [lines, problem] =
      run_command_on(finding, process.identity, settings, settings.directory, [] {});
  say_after_job(lines);
  if (!problem.empty()) warn(cat("the --exec command ", problem));
}

void tell_of_deaths(const Run& run, const Settings& settings) {
  const Overview overview(run);
  const auto is_death = [](const FindingGroup& group) {
    return group.worst().kind == Kind::kKilled || group.worst().id.ends_with(kFailedCollective);
  };
  const auto death = std::ranges::find_if(overview.findings, is_death);
  if (death == overview.findings.end()) return;
  Finding finding = death->worst();
  finding.active = true;  // it is news even if the job went on
  const ProcessRecord& process = *death->members.front().process;
  say_after_job(describe_alert(finding, describe_process(process.identity, process.progress.label)));
  export_alert(finding, process, settings);
}

}  // namespace memvigil
