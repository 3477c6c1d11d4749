#include <CLI/CLI.hpp>

#include <iostream>

#include "alert/wording.h"
#include "base/text.h"
#include "cli/commands.h"
#include "report/json_report.h"
#include "report/run.h"

namespace memvigil {
namespace {

struct ReportRequest {
  std::string directory;
  std::string run_id;
  bool json = false;
};

int report(const ReportRequest& request) {
  const auto directory = request.directory.empty() ? newest_run_directory("memvigil-runs")
                                                   : std::filesystem::path(request.directory);
  if (!directory.ok()) return usage_error(std::string(directory.status().message()));
  const auto run = load_run(*directory, request.run_id);
  if (!run.ok()) return usage_error(std::string(run.status().message()));
  for (const std::string& problem : run->problems)
    std::cerr << "memvigil: warning: " << printable(problem) << '\n';
  if (request.json) {
    write_json_report(*run, std::cout);
    return 0;
  }
  for (const ProcessRecord& process : run->processes) {
    for (const Finding& finding : process.findings) {
      std::cout << describe_alert(finding, describe_process(process.identity, process.progress.label));
    }
  }
  return 0;
}

}  // namespace

void add_report_command(CLI::App& app, int& exit_code) {
  auto request = std::make_shared<ReportRequest>();
  CLI::App* command = app.add_subcommand("report", "Show what a run found");
  command->add_option("DIR", request->directory,
                      "A run directory (default: the newest under ./memvigil-runs)");
  command->add_option("--run", request->run_id, "Which run, when DIR holds several (default: the newest)");
  command->add_flag("--json", request->json, "Print one JSON object");
  command->callback([request, &exit_code] { exit_code = report(*request); });
}

}  // namespace memvigil
