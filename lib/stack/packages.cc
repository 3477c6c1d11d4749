#include "stack/packages.h"

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "model/code_roles.h"
#include "stack/job_file.h"
#include "stack/ownership.h"
#include "stack/python_frames.h"

namespace memvigil {
namespace {

constexpr size_t kMetadataChunk = 64 * kKiB;
constexpr size_t kLongestHeaders = 128 * kKiB;  // some have many licences before their dependencies
constexpr size_t kLongestPackageText = 64;

std::string normalised_name(std::string_view name) {
  std::string plain = lowercase(name);
  std::ranges::replace_if(
      plain, [](char letter) { return letter == '-' || letter == '.'; }, '_');
  return plain;
}

std::string read_chunk(const File& file, uint64_t offset, size_t size) {
  std::string text(size, '\0');
  text.resize(file.read_at(offset, text.data(), text.size()));
  return text;
}

// In pieces, since a RECORD can have megabytes.
bool has_line_starting(const std::string& path, std::string_view start) {
  const File file = open_job_file(path);
  const std::string wanted = cat('\n', start);
  for (uint64_t offset = 0; file; offset += kMetadataChunk - wanted.size()) {
    const std::string text = read_chunk(file, offset, kMetadataChunk);
    if (contains(text, wanted) || (offset == 0 && text.starts_with(start))) return true;
    if (text.size() < kMetadataChunk) break;
  }
  return false;
}

// The folder's name, as in "scikit_learn-1.5.2.dist-info", stands in for what its files do not say.
Package read_distribution(const std::string& folder) {
  const std::string_view stem = base_name(folder).substr(0, base_name(folder).rfind('.'));
  const std::vector<std::string_view> parts = split(stem, "-");
  Package package{std::string(parts.empty() ? "" : parts[0]), std::string(parts.size() > 1 ? parts[1] : ""),
                  folder};
  const File file = open_job_file(cat(folder, folder.ends_with(".egg-info") ? "/PKG-INFO" : "/METADATA"));
  const std::string text = read_chunk(file, 0, kLongestHeaders);
  // The headers end at an empty line. An indented line goes on with the one before, as in a licence.
  for (std::string_view rest = text; !rest.empty() && !rest.starts_with('\n');) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    const std::string_view value = trim(line.substr(line.find(':') + 1)).substr(0, kLongestPackageText);
    if (line.starts_with("Name:")) package.name = value;
    if (line.starts_with("Version:")) package.version = value;
    if (line.starts_with("Requires-Dist:"))
      package.dependencies.push_back(normalised_name(value.substr(0, value.find_first_of(" ;[(<>=!~"))));
  }
  return package;
}

// "libz.so.1.2.13" is libz 1.2.13.
Package system_package(std::string_view binary) {
  const size_t suffix = binary.find(".so");
  const bool has_version = suffix != std::string_view::npos && binary.substr(suffix).starts_with(".so.");
  return {std::string(binary.substr(0, suffix)), std::string(has_version ? binary.substr(suffix + 4) : "")};
}

}  // namespace

bool Package::depends_on(const Package& other) const {
  // A system library declares nothing, and is called only by code that was linked with it.
  return other.metadata_folder.empty() || std::ranges::count(dependencies, normalised_name(other.name)) > 0;
}

const Package* PackageFinder::find_distribution(const std::string& root, std::string_view path) {
  // As in "numpy/", "numpy.libs/", "six.py" and "_cffi_backend.cpython-311-x86_64-linux-gnu.so".
  const std::string top(path.substr(0, path.find_first_of("/.")));
  const std::string top_place = root + top;
  // Several distributions may share a top folder, such as nvidia/ or google/.
  const std::string inner_place = cat(root, path.substr(0, path.find('/', path.find('/') + 1)));
  for (const std::string& place : {top_place, inner_place}) {
    if (const auto known = by_place_.find(place); known != by_place_.end()) return known->second;
  }
  const auto is_owner = [&](const std::string& folder) {
    return folder.ends_with(".dist-info") ? has_line_starting(cat(folder, "/RECORD"), cat(path, ','))
                                          : has_line_starting(cat(folder, "/top_level.txt"), cat(top, '\n'));
  };
  for (const Package& package : packages_) {
    if (package.metadata_folder.starts_with(root) && is_owner(package.metadata_folder))
      return by_place_[inner_place] = &package;
  }
  std::vector<std::string> names = list_directory(root);
  std::erase_if(names, [](const std::string& name) {
    return !name.ends_with(".dist-info") && !name.ends_with(".egg-info");
  });
  const std::string wanted = normalised_name(top);
  for (const std::string& name : names) {
    const std::string stem = name.substr(0, std::min(name.find('-'), name.rfind('.')));
    if (normalised_name(stem) == wanted) return by_place_[top_place] = add(read_distribution(root + name));
  }
  std::partition(names.begin(), names.end(),
                 [&](const std::string& name) { return contains(lowercase(name), wanted); });
  for (const std::string& name : names) {
    if (is_owner(root + name)) return by_place_[inner_place] = add(read_distribution(root + name));
  }
  return by_place_[top_place] = add({.name = top, .metadata_folder = top_place});
}

const Package* PackageFinder::package_of(const Frame& frame) {
  const std::string& path = frame.language == Language::kPython ? frame.file : frame.module;
  if (const std::string_view installed = path_among_packages(path); !installed.empty())
    return find_distribution(path.substr(0, path.size() - installed.size()), installed);
  const bool is_standard = is_standard_library(path);
  if (!is_standard && (frame.language == Language::kPython || path.empty())) return nullptr;
  const auto [known, is_new] = by_place_.try_emplace(is_standard ? std::string(kPythonPackage) : path);
  if (is_new && is_standard) known->second = add({std::string(kPythonPackage), python_version()});
  if (is_new && !is_standard && !is_user_binary(path)) known->second = add(system_package(base_name(path)));
  return known->second;
}

}  // namespace memvigil
