#include <CLI/CLI.hpp>

#include <algorithm>
#include <cerrno>
#include <iostream>

#include "base/files.h"
#include "base/own_descriptors.h"
#include "base/text.h"
#include "cli/commands.h"

namespace memvigil {
namespace {

int refuse(const CLI::App& app, const std::string& first_word, const CLI::ParseError& error) {
  if (!app.get_subcommands().empty())
    return usage_error(cat(error.what(), " (see memvigil ", first_word, " --help)"));
  if (!first_word.empty()) usage_error(cat('"', first_word, "\" is not a command"));
  std::cerr << app.help();
  return kExitUsage;
}

int dispatch(std::vector<std::string> words) {
  CLI::App app("Says which memory a training job is running out of, and which line is responsible.",
               "memvigil");
  app.set_version_flag("--version", "memvigil " MEMVIGIL_VERSION);
  app.require_subcommand(1);
  int exit_code = 0;
  add_run_command(app, words, exit_code);
  add_attach_command(app, exit_code);
  add_report_command(app, exit_code);
  add_replay_command(app, exit_code);
  add_diff_command(app, exit_code);
  add_explain_command(app, exit_code);
  add_status_command(app, exit_code);
  add_doctor_command(app, exit_code);
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return refuse(app, words.empty() ? "" : words.front(), error);
  }
  return exit_code;
}

}  // namespace
}  // namespace memvigil

int main(int argc, char** argv) try {
  const memvigil::OpeningInPlace no_job_runs_here;
  const int exit_code = memvigil::dispatch({argv + std::min(argc, 1), argv + argc});
  if (std::cout.flush()) return exit_code;
  return memvigil::usage_error(
      memvigil::cat("cannot write to standard output: ", memvigil::error_text(errno)));
} catch (const std::exception& error) {
  return memvigil::usage_error(error.what());
}
