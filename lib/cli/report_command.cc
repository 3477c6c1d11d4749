#include <fcntl.h>
#include <unistd.h>

#include <CLI/CLI.hpp>

#include <array>
#include <iostream>
#include <sstream>

#include "alert/metrics.h"
#include "base/files.h"
#include "base/options.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/load.h"
#include "cli/terminal.h"
#include "report/diff.h"
#include "report/html/html_report.h"
#include "report/json_report.h"
#include "report/pprof.h"
#include "report/text_report.h"

namespace memvigil {
namespace {

enum class Format : uint8_t { kText, kJson, kHtml, kPprof, kPrometheus };

struct FormatFlag {
  Format format;
  const char* flag;
  std::string_view extension;
  const char* help;
};

constexpr std::array<FormatFlag, 4> kFormatFlags{{
    {Format::kJson, "--json", ".json", "One JSON object, for scripts."},
    {Format::kHtml, "--html", ".html", "One page that works offline."},
    {Format::kPprof, "--pprof", ".pb", "A profile of live and grown bytes, for pprof."},
    {Format::kPrometheus, "--prometheus", ".prom", "Metrics for node_exporter's textfile collector."},
}};

struct ReportRequest {
  std::string directory;
  std::string run_id;
  std::string output;
  Format format = Format::kText;
  bool all = false;
};

struct DiffRequest {
  std::string before;
  std::string after;
  std::string before_run;
  std::string after_run;
  bool json = false;
  bool fail_on_new = false;
  std::optional<std::string> most_peak_rise;
};

void write_report(const ReportRequest& request, const Run& run, const Style& style, std::ostream& out) {
  switch (request.format) {
    case Format::kText:
      out << text_report(Overview(run), style, request.all ? Length::kAll : Length::kOneScreen);
      break;
    case Format::kJson:
      write_json_report(Overview(run), out);
      break;
    case Format::kHtml:
      out << html_report(Overview(run));
      break;
    case Format::kPprof:
      out << pprof_profile(run);
      break;
    case Format::kPrometheus:
      out << prometheus_text(run.processes);
      break;
  }
}

// A page or a profile is of no use on a terminal, so there it goes to a file.
std::string output_path(const ReportRequest& request) {
  if (!request.output.empty() || isatty(STDOUT_FILENO) == 0)
    return request.output == "-" ? "" : request.output;
  if (request.format == Format::kHtml) return "memvigil-report.html";
  return request.format == Format::kPprof ? "memvigil-profile.pb" : "";
}

// A regular file is replaced in one move, since a collector may read it at any time.
bool write_file(const std::string& path, std::string_view text) {
  std::error_code absent;
  const auto status = std::filesystem::symlink_status(path, absent);
  if (!exists(status) || is_regular_file(status)) return replace_file(path, text);
  const File file(path, O_WRONLY | O_CREAT | O_TRUNC);
  return file && write_all(file.descriptor(), text);
}

int report(ReportRequest& request) {
  for (const FormatFlag& row : kFormatFlags) {
    if (request.format == Format::kText && lowercase(request.output).ends_with(row.extension))
      request.format = row.format;
  }
  const auto run = load_for_command(request.directory, request.run_id, "--run");
  if (!run) return kExitUsage;
  const std::string path = output_path(request);
  if (path.empty()) {
    write_report(request, *run, stdout_style(), std::cout);
    return 0;
  }
  std::ostringstream text;
  write_report(request, *run, Style(), text);
  if (!write_file(path, text.view())) return usage_error(cat("cannot write ", path, ": ", error_text(errno)));
  if (request.output.empty()) std::cerr << "memvigil: wrote " << path << '\n';
  return 0;
}

int diff(const DiffRequest& request) {
  const DiffGate gate{request.fail_on_new, parse_percentage(request.most_peak_rise.value_or(""))};
  if (request.most_peak_rise && !gate.most_peak_rise)
    return usage_error(
        cat("--max-peak-rise \"", *request.most_peak_rise, "\": expected a share, such as 10%"));
  const auto before = load_for_command(request.before, request.before_run, "--run-a");
  const auto after = before ? load_for_command(request.after, request.after_run, "--run-b") : std::nullopt;
  if (!before || !after) return kExitUsage;
  const Diff result = diff_runs(Overview(*before), Overview(*after), gate,
                                request.json ? std::nullopt : std::optional(stdout_style()));
  std::cout << result.output << std::flush;
  for (const std::string& failure : result.failures) std::cerr << "memvigil: " << failure << '\n';
  return result.failures.empty() ? 0 : kExitFinding;
}

}  // namespace

void add_report_command(CLI::App& app, int& exit_code) {
  auto request = std::make_shared<ReportRequest>();
  CLI::App* command = app.add_subcommand("report", "Show what a run found.");
  command->add_option("DIR", request->directory,
                      "A run directory. Default: the newest under ./memvigil-runs.");
  command->add_option("--run", request->run_id, "Which run, when DIR holds several. Default: the newest.")
      ->type_name("ID");
  command
      ->add_option("-o,--output", request->output,
                   "Write to this file. Without a format's flag, .json, .html, .pb or .prom chooses one.")
      ->type_name("FILE");
  command->add_flag("--all", request->all, "In text, list every finding, site and process.");
  std::vector<CLI::Option*> formats;
  for (const FormatFlag& row : kFormatFlags) {
    CLI::Option* option = command->add_flag_callback(
        row.flag, [request, format = row.format] { request->format = format; }, row.help);
    for (CLI::Option* other : formats) option->excludes(other);
    formats.push_back(option->option_text(" "));
  }
  command->callback([request, &exit_code] { exit_code = report(*request); });
}

void add_diff_command(CLI::App& app, int& exit_code) {
  auto request = std::make_shared<DiffRequest>();
  CLI::App* command = app.add_subcommand("diff", "Compare two runs: did the fix work?");
  command->add_option("A", request->before, "The run directory from before.")->required();
  command->add_option("B", request->after, "The run directory from after.")->required();
  command->add_option("--run-a", request->before_run, "Which run, when A holds several.")->type_name("ID");
  command->add_option("--run-b", request->after_run, "Which run, when B holds several.")->type_name("ID");
  command->add_flag("--json", request->json, "One JSON object, for scripts.");
  command->add_flag("--fail-on-new", request->fail_on_new,
                    "Exit with status 3 if B has an alert that A has not.");
  command
      ->add_option("--max-peak-rise", request->most_peak_rise,
                   "Exit with status 3 if a peak has risen by more than this, such as 10%.")
      ->type_name("SHARE");
  command->callback([request, &exit_code] { exit_code = diff(*request); });
}

}  // namespace memvigil
