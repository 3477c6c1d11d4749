#include "base/options.h"

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstdlib>

#include "base/text.h"
#include "base/units.h"

namespace memvigil {
namespace {

constexpr std::string_view kVariablePrefix = "MEMVIGIL_";

// A bare "16" is far more likely a forgotten unit than a wish.
bool set_size(std::string_view value, std::optional<int64_t>& size) {
  const auto bytes = parse_bytes(value);
  if (!bytes || *bytes < kMiB) return false;
  size = bytes;
  return true;
}

bool set_leak_min(std::string_view value, Settings& settings) {
  const auto share = parse_percentage(value);
  if (!share) return set_size(value, settings.leak_min.bytes);
  if (*share <= 0 || *share >= 1) return false;
  settings.leak_min.share_of_headroom = share;
  return true;
}

bool set_duration(std::string_view value, auto& duration) {
  const auto seconds = parse_seconds(value);
  if (!seconds || *seconds <= 0) return false;
  duration = *seconds;
  return true;
}

bool set_kinds(std::string_view value, std::vector<std::string>& kinds) {
  const auto known = split("leak oversized alloc_failed oom_forecast stall killed over_limit", " ");
  std::vector<std::string> chosen;
  for (const std::string_view word : split(value, ", ")) {
    std::string kind = lowercase(word);
    std::ranges::replace(kind, '-', '_');
    if (kind == "any") {
      chosen.insert(chosen.end(), known.begin(), known.end());
    } else if (std::ranges::count(known, kind) > 0) {
      chosen.push_back(kind);
    } else {
      return false;
    }
  }
  kinds = std::move(chosen);
  return true;
}

bool set_ignore(std::string_view value, Settings& settings) {
  std::vector<IgnoreRule> rules;
  for (std::string_view place : split(value, ",")) {
    if (place.starts_with("./")) place.remove_prefix(2);
    const size_t colon = place.rfind(':');
    const bool has_line = colon != std::string_view::npos && (colon == 0 || place[colon - 1] != ':');
    const int64_t line = has_line ? parse_integer(trim(place.substr(colon + 1))).value_or(0) : 0;
    if (has_line && (colon == 0 || line <= 0 || line > INT_MAX)) return false;
    rules.push_back({std::string(has_line ? trim(place.substr(0, colon)) : place), static_cast<int>(line)});
  }
  settings.ignore = std::move(rules);
  return true;
}

bool set_mine(std::string_view value, Settings& settings) {
  const std::vector<std::string_view> packages = split(value, ", ");
  if (value.find_first_of("/*?[:=") != std::string_view::npos) return false;
  settings.mine.assign(packages.begin(), packages.end());
  return true;
}

bool set_device_source(std::string_view value, Settings& settings) {
  const auto known = split("driver cupti off", " ");
  const auto chosen = std::ranges::find(known, lowercase(value));
  if (chosen != known.end()) settings.device_source = static_cast<DeviceSource>(chosen - known.begin());
  return chosen != known.end();
}

bool set_signal(std::string_view value, Settings& settings) {
  constexpr std::array<std::pair<std::string_view, int>, 9> kSignals{{{"usr1", SIGUSR1},
                                                                      {"usr2", SIGUSR2},
                                                                      {"term", SIGTERM},
                                                                      {"int", SIGINT},
                                                                      {"hup", SIGHUP},
                                                                      {"quit", SIGQUIT},
                                                                      {"abrt", SIGABRT},
                                                                      {"stop", SIGSTOP},
                                                                      {"kill", SIGKILL}}};
  std::string name = lowercase(value);
  if (name.starts_with("sig")) name.erase(0, 3);
  const auto* named = std::ranges::find_if(kSignals, [&](const auto& row) { return row.first == name; });
  const int64_t number = named != kSignals.end() ? named->second : parse_integer(name).value_or(0);
  if (number < 1 || number >= NSIG) return false;
  settings.signal = static_cast<int>(number);
  return true;
}

bool set_switch(std::string_view value, bool& is_on) {
  const auto words = split("0 1 no yes false true off on", " ");
  const auto word = std::ranges::find(words, lowercase(value));
  if (word != words.end()) is_on = (word - words.begin()) % 2 == 1;
  return word != words.end();
}

bool set_text(std::string_view value, std::string& text) {
  text = value;
  return true;
}

// No shell expands the tilde in --dir=~/runs, nor in an env file.
bool set_path(std::string_view value, std::string& path) {
  if (value != "~" && !value.starts_with("~/")) return set_text(value, path);
  const char* home = std::getenv("HOME");
  return home != nullptr && *home != '\0' && set_text(cat(home, value.substr(1)), path);
}

bool set_syslog(std::string_view value, Settings& settings) {
  if (bool is_on = false; set_switch(value, is_on))
    return set_text(is_on ? "/dev/log" : "", settings.syslog_socket);
  return value.starts_with('/') && set_text(value, settings.syslog_socket);
}

constexpr std::string_view kExpectedSize = "a size of at least 1M, such as 512M, 4G or 1.5 GiB";
constexpr std::string_view kExpectedDuration = "a time above zero, such as 10, 90s or 5 min";
constexpr std::string_view kExpectedKinds =
    "some of leak, oversized, alloc_failed, oom_forecast, over_limit, stall and killed, or any";

constexpr std::array kOptions{
    Option{"dir", "DIR",
           "Where the run files go. Default: a new folder under ./memvigil-runs, or without the launcher, "
           "under the temporary directory.",
           "a directory", [](std::string_view value, Settings& to) { return set_path(value, to.directory); }},
    Option{"run-id", "NAME", "The name that the processes of one run share. Default: made up for each run.",
           "a name", [](std::string_view value, Settings& to) { return set_text(value, to.run_id); }},
    Option{"record", "", "Also keep what the leak and forecast monitors saw, for memvigil replay.", "1 or 0",
           [](std::string_view value, Settings& to) { return set_switch(value, to.record); }},
    Option{"limit", "SIZE", "The job's host memory budget. Default: the tightest of its cgroups and RAM.",
           kExpectedSize, [](std::string_view value, Settings& to) { return set_size(value, to.limit); }},
    Option{"leak-min", "SIZE",
           "The least growth that is a leak: a size, or a share of the free memory such as 5%. Default: 2%, "
           "but at most 64 MiB.",
           "a size of at least 1M, such as 512M, or a share such as 5%", set_leak_min},
    Option{
        "ignore", "PLACES",
        "Growth that is expected: a FILE, FILE:LINE or FUNCTION anywhere in its stack, or a glob for one. It "
        "still counts in the forecast.",
        "places such as replay.py:40, replay.py or fill_cache", set_ignore, true},
    Option{
        "mine", "PACKAGES",
        "Installed Python packages whose lines are blamed as your own. Default: the one that python -m or a "
        "console script starts.",
        "packages as they are imported, such as acme or acme.models", set_mine, true},
    Option{"holders", "SWITCH",
           "Whether to look for the Python variable that keeps a leak alive. Default: on.", "on or off",
           [](std::string_view value, Settings& to) { return set_switch(value, to.holders); }},
    Option{"rebind", "SWITCH",
           "Whether `import memvigil` and `memvigil attach` hook the allocators of a process that has no "
           "preload. Default: on.",
           "on or off", [](std::string_view value, Settings& to) { return set_switch(value, to.rebind); }},
    Option{"java-lines", "SWITCH",
           "Whether to ask a JVM for the Java line behind native memory. Default: on.", "on or off",
           [](std::string_view value, Settings& to) { return set_switch(value, to.java_lines); }},
    Option{"device-source", "SOURCE",
           "How GPU memory is seen: by hooks on the CUDA driver, through CUPTI, which shuts out profilers, "
           "or not at all. Default: driver.",
           "driver, cupti or off", set_device_source},
    Option{"stall-after", "TIME",
           "How long a job may be idle, whether or not it takes steps. Default: adapts to the step time.",
           kExpectedDuration,
           [](std::string_view value, Settings& to) { return set_duration(value, to.stall_after); }},
    Option{"fail-on", "KINDS",
           "Exit with status 3, not 0, when a finding of one of these kinds is active at the end.",
           kExpectedKinds, [](std::string_view value, Settings& to) { return set_kinds(value, to.fail_on); },
           true},
    Option{"checkpoint-and-stop", "",
           "When memory is about to run out, have Trainer or Lightning save a checkpoint and exit with "
           "status 75.",
           "1 or 0",
           [](std::string_view value, Settings& to) { return set_switch(value, to.checkpoint_and_stop); }},
    Option{"log-to-trainer", "",
           "Send the figures and each alert to the loggers that Trainer or Lightning has.", "1 or 0",
           [](std::string_view value, Settings& to) { return set_switch(value, to.log_to_trainer); }},
    Option{"cap", "SIZE",
           "Fail any one request for more host memory than this, at once. Default: none fails.",
           kExpectedSize, [](std::string_view value, Settings& to) { return set_size(value, to.cap); }},
    Option{"signal", "SIGNAL",
           "Send this signal to a process that has a finding, or for a worker's, to its parent.",
           "a signal such as USR1, SIGTERM or 10", set_signal},
    Option{"exec", "COMMAND", "Run this shell command on a finding, with the finding as JSON on its stdin.",
           "a command", [](std::string_view value, Settings& to) { return set_text(value, to.command); }},
    Option{"act-on", "KINDS", "The findings that --signal and --exec act on. Default: any.", kExpectedKinds,
           [](std::string_view value, Settings& to) { return set_kinds(value, to.act_on); }, true},
    Option{"action-timeout", "TIME",
           "When a command or callback counts as hung. A command is then killed. Default: 60 s.",
           kExpectedDuration,
           [](std::string_view value, Settings& to) { return set_duration(value, to.action_timeout); }},
    Option{"alert-file", "FILE", "Also append each alert to this file, as a line of JSON.", "a file",
           [](std::string_view value, Settings& to) { return set_path(value, to.alert_file); }},
    Option{"syslog", "SOCKET", "Also send each alert to syslog: on for /dev/log, or the path of its socket.",
           "on, off or the absolute path of a socket", set_syslog},
    Option{"metrics-dir", "DIR",
           "Keep Prometheus metrics in this directory, for node_exporter's textfile collector.",
           "a directory",
           [](std::string_view value, Settings& to) { return set_path(value, to.metrics_directory); }},
};

}  // namespace

std::string Option::variable() const {
  std::string variable(kVariablePrefix);
  for (const char letter : name) variable += letter == '-' ? '_' : static_cast<char>(letter - 'a' + 'A');
  return variable;
}

std::span<const Option> option_table() { return kOptions; }

Settings read_settings(const char* const* environment, std::vector<BadSetting>& bad_settings) {
  Settings settings;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view assignment = *environment;
    if (!assignment.starts_with(kVariablePrefix)) continue;
    const std::string_view variable = assignment.substr(0, assignment.find('='));
    const std::string_view value =
        clean_value(assignment.substr(std::min(variable.size() + 1, assignment.size())));
    const auto* option = std::ranges::find(kOptions, variable, &Option::variable);
    if (option == kOptions.end() || value.empty() || option->apply(value, settings)) continue;
    bad_settings.push_back({std::string(assignment), cat(variable, "=\"", value.substr(0, 80),
                                                         "\" is ignored: expected ", option->expected)});
  }
  return settings;
}

std::string_view clean_value(std::string_view value) {
  value = trim(value);
  const bool quoted = value.size() >= 2 && value.front() == value.back() &&
                      contains("\"'", value.substr(0, 1)) && value.find(value.front(), 1) == value.size() - 1;
  return quoted ? trim(value.substr(1, value.size() - 2)) : value;
}

}  // namespace memvigil
