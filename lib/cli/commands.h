#pragma once

#include <string_view>

namespace CLI {
class App;
}

namespace memvigil {

inline constexpr int kExitUsage = 2;

// Prints "memvigil: error: MESSAGE" and returns kExitUsage.
int usage_error(std::string_view message);

// Each adds a subcommand whose callback sets `exit_code`.
void add_run_command(CLI::App& app, int& exit_code);
void add_report_command(CLI::App& app, int& exit_code);
void add_diff_command(CLI::App& app, int& exit_code);
void add_explain_command(CLI::App& app, int& exit_code);
void add_status_command(CLI::App& app, int& exit_code);
void add_doctor_command(CLI::App& app, int& exit_code);

}  // namespace memvigil
