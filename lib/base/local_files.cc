#include "base/local_files.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/files.h"
#include "base/text.h"

namespace memvigil {
namespace {

constexpr std::string_view kLocalTypes =
    " btrfs devtmpfs erofs ext2 ext3 ext4 f2fs overlay ramfs squashfs tmpfs xfs zfs ";
constexpr int kMostLinks = 16;

}  // namespace

LocalFiles::LocalFiles(std::string directory) : directory_(directory == "/" ? "" : std::move(directory)) {
  const std::string mounts = read_file("/proc/self/mountinfo").value_or("");
  if (mounts.empty()) served_mounts_.emplace_back("/");
  for (const std::string_view line : split(mounts, "\n")) {
    const auto fields = split(line, " ");
    const auto dash = std::ranges::find(fields, "-");
    // Nothing runs while the root hangs.
    if (dash - fields.begin() < 5 || fields.end() - dash < 2 || fields[4] == "/") continue;
    if (contains(kLocalTypes, cat(' ', dash[1], ' '))) continue;
    const std::string point = cat(fields[4], '/');
    served_mounts_.push_back(point.substr(0, point.find('\\')));  // up to an escaped letter
  }
}

bool LocalFiles::may_hang(const std::string& path) const {
  const std::string folder = path + '/';
  return std::ranges::any_of(served_mounts_,
                             [&](const std::string& point) { return folder.starts_with(point); });
}

// One name at a time, since a link may lead anywhere.
std::optional<std::string> LocalFiles::follow(std::string from, std::string_view path, size_t& existing,
                                              int& links) const {
  if (path.starts_with('/')) from.clear();
  for (const std::string_view name : split(path, "/")) {
    if (may_hang(from)) return std::nullopt;
    std::optional<std::string> next = name == "."    ? from
                                      : name == ".." ? from.substr(0, from.rfind('/'))
                                                     : cat(from, '/', name);
    char letter = 0;
    if (!next->empty() && !may_hang(*next)) {
      if (readlink(next->c_str(), &letter, 1) < 0 && errno != EINVAL) return std::nullopt;
    }
    existing = name.end() - path.begin();
    if (size_t unused = 0; letter != 0)
      next = ++links > kMostLinks ? std::nullopt : follow(from, read_link(*next), unused, links);
    if (!next) return std::nullopt;
    from = std::move(*next);
  }
  return from;
}

size_t LocalFiles::existing_size(std::string_view path) const {
  size_t existing = 0;
  int links = 0;
  follow(directory_, path, existing, links);
  return existing;
}

}  // namespace memvigil
