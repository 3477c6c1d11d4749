#include <CLI/CLI.hpp>

#include "base/text.h"
#include "cli/commands.h"

int main(int argc, char** argv) try {
  CLI::App app("Says which memory a training job is running out of, and which line is responsible.",
               "memvigil");
  app.set_version_flag("--version", "memvigil " MEMVIGIL_VERSION);
  app.require_subcommand(1);
  int exit_code = 0;
  memvigil::add_run_command(app, exit_code);
  memvigil::add_report_command(app, exit_code);
  memvigil::add_diff_command(app, exit_code);
  memvigil::add_explain_command(app, exit_code);
  memvigil::add_status_command(app, exit_code);
  memvigil::add_doctor_command(app, exit_code);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return memvigil::usage_error(memvigil::cat(error.what(), " (see memvigil --help)"));
  }
  return exit_code;
} catch (const std::exception& error) {
  return memvigil::usage_error(error.what());
}
