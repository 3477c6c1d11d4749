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

absl::StatusOr<Settings> OptionFlags::resolve(EnvironmentChanges& changes) const {
  std::vector<BadSetting> bad_settings;
  Settings settings = read_settings(environ, bad_settings);
  if (absl::Status status = apply(settings, changes); !status.ok()) return status;
  for (const BadSetting& bad : bad_settings) {
    const std::string variable = bad.assignment.substr(0, bad.assignment.find('='));
    if (changes.try_emplace(variable, std::nullopt).second) std::cerr << warning_line(bad.message);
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
