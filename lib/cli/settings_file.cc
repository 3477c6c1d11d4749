#include "cli/settings_file.h"

#include <absl/strings/str_join.h>
#include <toml++/toml.h>

#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "base/options.h"
#include "base/text.h"
#include "base/units.h"

namespace memvigil {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kLargestSettingsFile = kMiB;

struct SettingsSource {
  fs::path path;
  bool is_named = false;

  absl::Status error(const toml::source_region& where, std::string_view message) const {
    return absl::InvalidArgumentError(cat(path.string(), ':', where.begin.line, ": ", message));
  }
};

std::optional<std::string> scalar_text(const toml::node& node) {
  if (node.is_boolean()) return node.ref<bool>() ? "on" : "off";
  if (node.is_integer()) return cat(node.ref<int64_t>());
  if (node.is_floating_point()) return std::to_string(node.ref<double>());
  return node.value<std::string>();
}

std::optional<std::string> option_text(const toml::node& node, const Option& option) {
  if (!node.is_array() || !option.is_list) return scalar_text(node);
  std::vector<std::string> items;
  for (const toml::node& item : *node.as_array()) {
    if (!item.is_string()) return std::nullopt;
    items.push_back(item.ref<std::string>());
  }
  return absl::StrJoin(items, ",");
}

absl::Status take_setting(const SettingsSource& source, const toml::key& key, const toml::node& node,
                          SettingsFile& file) {
  std::string name(key.str());
  std::ranges::replace(name, '_', '-');
  if (!source.is_named && (name == "exec" || name == "allocator")) {
    return source.error(key.source(),
                        cat(name, " runs code, so it is taken only from a file that you name: --config ",
                            source.path.string()));
  }
  if (name == "allocator") {
    file.allocator = node.value_or(std::string());
    return node.is_string() ? absl::OkStatus()
                            : source.error(key.source(), "allocator: expected a name or a path");
  }
  const auto option = std::ranges::find(option_table(), name, &Option::name);
  if (option == option_table().end())
    return source.error(key.source(),
                        cat("there is no setting \"", key.str(), "\". See memvigil run --help"));
  auto value = option_text(node, *option);
  if (Settings trial; !value || (!value->empty() && !option->apply(clean_value(*value), trial)))
    return source.error(key.source(), cat(name, ": expected ", option->expected));
  if (value->empty()) return absl::OkStatus();
  const bool is_path = option->placeholder == "DIR" || option->placeholder == "FILE";
  if (is_path && !value->starts_with('~')) value = (source.path.parent_path() / *value).string();
  file.values[option->name] = *value;
  return absl::OkStatus();
}

// Nothing for a pyproject.toml that has no such table.
absl::StatusOr<std::optional<SettingsFile>> parse_settings(const SettingsSource& source) {
  std::error_code not_a_file;
  if (const auto size = fs::file_size(source.path, not_a_file); !not_a_file && size > kLargestSettingsFile)
    return absl::InvalidArgumentError(
        cat(source.path.string(), " is too large for a settings file: over 1 MiB"));
  const auto text = read_input(source.path);
  if (!text) return absl::NotFoundError(cat("cannot read ", source.path.string(), ": ", error_text(errno)));
  const bool is_shared = source.path.filename() == "pyproject.toml";
  if (is_shared && !contains(*text, "memvigil")) return std::nullopt;
  toml::table document;
  try {
    document = toml::parse(*text);
  } catch (const toml::parse_error& error) {
    return source.error(error.source(),
                        cat(error.description(), ". Text, sizes and times need quotes, as in \"4G\""));
  }
  const toml::table* table = document["tool"]["memvigil"].as_table();
  if (table == nullptr && is_shared) return std::nullopt;
  SettingsFile file;
  for (const auto& [key, node] : table != nullptr ? *table : document) {
    if (absl::Status status = take_setting(source, key, node, file); !status.ok()) return status;
  }
  return file;
}

// Anyone can leave a file in such a folder as /tmp.
bool is_open_to_all(const fs::path& folder) {
  std::error_code ignored;
  return (fs::status(folder, ignored).permissions() & fs::perms::others_write) != fs::perms::none;
}

}  // namespace

absl::StatusOr<SettingsFile> read_settings_file(const std::string& path) {
  std::error_code ignored;
  if (!path.empty()) {
    const auto file = parse_settings({fs::absolute(path, ignored), true});
    if (!file.ok()) return file.status();
    return file->value_or(SettingsFile());
  }
  for (fs::path folder = fs::current_path(ignored); !folder.empty(); folder = folder.parent_path()) {
    for (const char* name : {"memvigil.toml", "pyproject.toml"}) {
      if (!fs::is_regular_file(folder / name, ignored)) continue;
      const auto file = parse_settings({folder / name});
      if (!file.ok()) return file.status();
      if (*file) return **file;
    }
    if (fs::exists(folder / ".git", ignored) || !folder.has_relative_path() ||
        is_open_to_all(folder.parent_path()))
      break;
  }
  return SettingsFile();
}

}  // namespace memvigil
