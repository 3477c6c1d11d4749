#include "report/json_report.h"

#include <absl/time/time.h>
#include <nlohmann/json.hpp>

#include "record/json.h"

namespace memvigil {
namespace {

Json process_json(const ProcessRecord& process) {
  Json json = process.identity;
  json.erase("from_launcher");
  json.update(process.progress);
  json["started"] = absl::FormatTime(
      "%Y-%m-%dT%H:%M:%SZ", absl::UnixEpoch() + absl::Seconds(process.identity.started), absl::UTCTimeZone());
  json["ending"] = process.ending ? Json(*process.ending) : Json();
  return json;
}

}  // namespace

void write_json_report(const Run& run, std::ostream& out) {
  Json processes = Json::array();
  Json findings = Json::array();
  for (const ProcessRecord& process : run.processes) {
    processes.push_back(process_json(process));
    for (const Finding& finding : process.findings)
      findings.push_back(public_json(finding, process.identity));
  }
  out << json_text(
             {{"format", 1}, {"processes", processes}, {"findings", findings}, {"problems", run.problems}}, 1)
      << '\n';
}

}  // namespace memvigil
