#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace CLI {
class App;
}

namespace memvigil {

inline constexpr int kExitUsage = 2;
inline constexpr std::string_view kRunsFolder = "memvigil-runs";

// Prints "memvigil: error: MESSAGE" and returns kExitUsage.
int usage_error(std::string_view message);

// Each adds a subcommand whose callback sets `exit_code`.
// `run` also takes the job's command off the end of the command line's `words`.
void add_run_command(CLI::App& app, std::vector<std::string>& words, int& exit_code);
void add_attach_command(CLI::App& app, int& exit_code);
void add_report_command(CLI::App& app, int& exit_code);
void add_replay_command(CLI::App& app, int& exit_code);
void add_diff_command(CLI::App& app, int& exit_code);
void add_explain_command(CLI::App& app, int& exit_code);
void add_status_command(CLI::App& app, int& exit_code);
void add_doctor_command(CLI::App& app, int& exit_code);

}  // namespace memvigil
