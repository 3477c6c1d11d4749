#include "cli/option_flags.h"

#include <absl/strings/str_join.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "alert/log.h"
#include "base/text.h"

namespace memvigil {

void OptionFlags::add_to(CLI::App& command, const std::set<std::string_view>& only) {
  for (const Option& option : option_table()) {
    std::vector<std::string>& values = values_[option.name];
    if (!only.empty() && !only.contains(option.name)) continue;
    const std::string help =
        only.empty() ? cat(option.help, " [", option.variable(), ']')
                     : cat(option.help.substr(0, option.help.find(" Default:")), " Default: as recorded.");
    if (option.is_switch()) {
      command.add_flag(cat("--", option.name), values, help);
      continue;
    }
    command.add_option(cat("--", option.name), values, help)
        ->option_text(std::string(option.placeholder))
        ->type_name(std::string(option.placeholder))
        ->allow_extra_args(false);
  }
  if (!only.empty()) return;
  command
      .add_option("--config", file_path_,
                  "A TOML file of these settings. Default: the nearest memvigil.toml, or pyproject.toml with "
                  "[tool.memvigil].")
      ->option_text("FILE");
}

absl::Status OptionFlags::apply(Settings& settings, EnvironmentChanges& changes) const {
  for (const Option& option : option_table()) {
    const std::vector<std::string>& given = values_.at(option.name);
    if (given.empty()) continue;
    const std::string value = option.is_list ? absl::StrJoin(given, ",") : given.back();
    if (clean_value(value).empty() || !option.apply(clean_value(value), settings)) {
      return absl::InvalidArgumentError(
          cat("--", option.name, " \"", value, "\": expected ", option.expected));
    }
    changes[option.variable()] = value;
  }
  return absl::OkStatus();
}

absl::StatusOr<Settings> OptionFlags::resolve(EnvironmentChanges& changes) {
  auto file = read_settings_file(file_path_);
  if (!file.ok()) return file.status();
  file_ = std::move(*file);
  std::vector<BadSetting> bad_settings;
  Settings settings = read_settings(environ, bad_settings);
  for (const Option& option : option_table()) {
    const char* variable = std::getenv(option.variable().c_str());
    const std::string_view set = clean_value(variable == nullptr ? "" : variable);
    const auto value = file_.values.find(option.name);
    if (Settings trial; value == file_.values.end() || (!set.empty() && option.apply(set, trial))) continue;
    option.apply(clean_value(value->second), settings);
    changes[option.variable()] = value->second;
  }
  if (absl::Status status = apply(settings, changes); !status.ok()) return status;
  for (const BadSetting& bad : bad_settings) {
    const std::string variable = bad.assignment.substr(0, bad.assignment.find('='));
    changes.try_emplace(variable, std::nullopt);
    const auto option = std::ranges::find(option_table(), variable, &Option::variable);
    if (values_.at(option->name).empty()) std::cerr << warning_line(bad.message);
  }
  return settings;
}

std::string option_reference() {
  std::string table = "| flag | variable | meaning |\n|---|---|---|\n";
  for (const Option& option : option_table()) {
    table += cat("| `--", option.name, option.is_switch() ? "" : " ", option.placeholder, "` | `",
                 option.variable(), "` | ", option.help, " |\n");
  }
  return table;
}

}  // namespace memvigil
