#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace memvigil {

// A file, with or without a line, or a function. The name may be a glob.
struct IgnoreRule {
  std::string name;
  int line = 0;
};

// At most one is set.
struct LeakMinimum {
  std::optional<int64_t> bytes;
  std::optional<double> share_of_headroom;
};

enum class DeviceSource : uint8_t { kDriver, kCupti, kOff };

inline constexpr int kExitFinding = 3;
inline constexpr int kExitRequeue = 75;  // EX_TEMPFAIL

// How the command tells the library what no setting does.
inline constexpr const char* kPythonHooksVariable = "MEMVIGIL_PYTHON_HOOKS";
inline constexpr std::string_view kAttachLink = "libmemvigil-attached.so";
inline constexpr std::string_view kAttachSettingsSuffix = ".settings";
inline constexpr std::string_view kAttachPythonSuffix = ".py";

struct Settings {
  std::string directory;
  std::string run_id;
  std::optional<int64_t> limit;
  LeakMinimum leak_min;
  std::optional<double> stall_after;
  std::vector<IgnoreRule> ignore;
  std::vector<std::string> mine;  // installed packages, as they are imported
  bool holders = true;
  bool rebind = true;
  bool java_lines = true;
  std::vector<std::string> fail_on;
  std::optional<int64_t> cap;
  std::vector<std::string> act_on;  // empty means any
  int signal = 0;
  std::string command;
  double action_timeout = 60;
  bool checkpoint_and_stop = false;
  bool log_to_trainer = false;
  bool record = false;
  std::string alert_file;
  std::string syslog_socket;
  std::string metrics_directory;
  DeviceSource device_source = DeviceSource::kDriver;
};

// One row yields the flag, the variable, the help text and the reference page.
struct Option {
  std::string_view name;
  std::string_view placeholder;
  std::string_view help;
  std::string_view expected;  // completes "expected ..."
  bool (*apply)(std::string_view value, Settings& settings);
  bool is_list = false;  // separated by commas, and the flag may be repeated

  bool is_switch() const { return placeholder.empty(); }
  std::string variable() const;
};

std::span<const Option> option_table();

// Drops the line ends and quotes that an env file leaves around a value.
std::string_view clean_value(std::string_view value);

struct BadSetting {
  std::string assignment;  // as in the environment
  std::string message;
};

// Bad values are listed, and leave their defaults in place.
Settings read_settings(const char* const* environment, std::vector<BadSetting>& bad_settings);

}  // namespace memvigil
