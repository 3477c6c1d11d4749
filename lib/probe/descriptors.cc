#include "probe/descriptors.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>
#include <span>

#include "base/files.h"
#include "base/text.h"

namespace memvigil {
namespace {

constexpr const char* kDescriptorFolder = "/proc/self/fd";

std::string_view folder_of(std::string_view path) { return path.substr(0, path.rfind('/')); }

std::string_view extension_of(std::string_view path) {
  const std::string_view name = base_name(path);
  const std::string_view ending = name.substr(std::min(name.rfind('.'), name.size()));
  // As in "train.tfrecord-00007-of-00300", which numbers the file.
  return ending.substr(0, ending.find_first_of("-0123456789"));
}

}  // namespace

int64_t count_descriptors() {
  struct stat folder {};
  if (stat(kDescriptorFolder, &folder) == 0 && folder.st_size > 0) return folder.st_size;
  return std::ssize(list_directory(kDescriptorFolder));
}

std::vector<Budget> read_descriptor_budgets(int64_t count) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur > INT64_MAX) return {};
  return {{{static_cast<int64_t>(limit.rlim_cur), "RLIMIT_NOFILE", Unit::kItems}, count, count}};
}

std::vector<OpenDescriptor> list_descriptors(size_t most) {
  const std::vector<std::string> numbers = list_directory(kDescriptorFolder);
  std::vector<OpenDescriptor> descriptors;
  for (const std::string& number : std::span(numbers).last(std::min(most, numbers.size()))) {
    const std::string path = cat(kDescriptorFolder, '/', number);
    std::string target = read_link(path);
    struct stat link {};  // its permissions are the descriptor's
    if (target.empty() || lstat(path.c_str(), &link) != 0) continue;
    descriptors.push_back({static_cast<int>(parse_integer(number).value_or(0)), std::move(target),
                           (link.st_mode & S_IWUSR) == 0});
  }
  return descriptors;
}

std::optional<uint64_t> read_descriptor_inode(int number) {
  const std::string path = cat(kDescriptorFolder, '/', number);
  struct statx file {};
  if (statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC, STATX_INO, &file) == 0) return file.stx_ino;
  return read_link(path).empty() ? std::nullopt : std::optional<uint64_t>(0);
}

std::optional<int64_t> count_files_like(const std::vector<std::string>& paths, size_t most) {
  std::string_view root = folder_of(paths.front());
  for (const std::string& path : paths) {
    while (!root.empty() && !path.starts_with(cat(root, '/'))) root = folder_of(root);
  }
  std::vector<std::string> level{std::string(root)};
  for (auto depth = std::ranges::count(paths.front().substr(root.size()), '/'); depth > 0; --depth) {
    std::vector<std::string> below;
    for (const std::string& folder : level) {
      for (const std::string& name : list_directory(folder, most + 1))
        below.push_back(cat(folder, '/', name));
      if (below.size() > most) return std::nullopt;
    }
    level = std::move(below);
  }
  std::set<std::string_view> extensions;
  for (const std::string& path : paths) extensions.insert(extension_of(path));
  return std::ranges::count_if(
      level, [&](const std::string& path) { return extensions.contains(extension_of(path)); });
}

}  // namespace memvigil
