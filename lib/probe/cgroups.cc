#include "probe/cgroups.h"

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "probe/proc.h"

namespace memvigil {
namespace {

bool lists_memory(std::string_view controllers) {
  return std::ranges::count(split(controllers, ","), "memory") > 0;
}

std::optional<int64_t> read_number_file(const std::string& path) {
  return parse_integer(trim(read_file(path).value_or("")));
}

// Lines read "ID:CONTROLLERS:PATH". Version 2's has no controllers.
std::optional<std::string_view> cgroup_path(std::string_view memberships, bool is_v2) {
  for (const std::string_view line : split(memberships, "\n")) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    const std::string_view controllers = line.substr(first + 1, second - first - 1);
    if (is_v2 ? controllers.empty() : lists_memory(controllers)) return line.substr(second + 1);
  }
  return std::nullopt;
}

std::vector<MemoryCgroup> cgroups_up_to_mount(std::string_view path, std::string_view root,
                                              std::string_view mount_point, bool is_v2) {
  // In a container the mount shows only the part of the tree below its root.
  if (root != "/") path = path.starts_with(root) ? path.substr(root.size()) : "";
  if (path == "/" || path.starts_with("/..")) path = "";
  std::vector<MemoryCgroup> cgroups{{cat(mount_point, path), is_v2}};
  while (contains(path, "/")) {
    path = path.substr(0, path.rfind('/'));
    cgroups.push_back({cat(mount_point, path), is_v2});
  }
  return cgroups;
}

}  // namespace

std::optional<int64_t> MemoryCgroup::limit() const {
  // Version 2 says "max" for no limit, and version 1 gives a huge number.
  const auto bytes = read_number_file(directory + (is_v2 ? "/memory.max" : "/memory.limit_in_bytes"));
  return bytes && *bytes < int64_t{1} << 60 ? bytes : std::nullopt;
}

std::optional<int64_t> MemoryCgroup::usage() const {
  auto bytes = read_number_file(directory + (is_v2 ? "/memory.current" : "/memory.usage_in_bytes"));
  if (!bytes) return std::nullopt;
  const std::string stat = read_file(directory + "/memory.stat").value_or("");
  for (const std::string_view cache : {"active_file", "inactive_file", "slab_reclaimable"}) {
    *bytes -= keyed_number(stat, cat(is_v2 ? "" : "total_", cache)).value_or(0);
  }
  return std::max<int64_t>(*bytes, 0);
}

std::vector<MemoryCgroup> find_memory_cgroups(std::string_view memberships, std::string_view mounts) {
  // Where both versions are mounted, the memory controller belongs to version 1.
  const bool is_v2 = !cgroup_path(memberships, false);
  const auto path = cgroup_path(memberships, is_v2);
  if (!path) return {};
  for (const std::string_view line : split(mounts, "\n")) {
    if (!contains(line, is_v2 ? " - cgroup2 " : " - cgroup ")) continue;
    const auto fields = split(line, " ");
    if (fields.size() > 4 && (is_v2 || lists_memory(fields.back()))) {
      return cgroups_up_to_mount(*path, fields[3], fields[4], is_v2);
    }
  }
  return {};
}

std::vector<MemoryCgroup> find_own_memory_cgroups() {
  return find_memory_cgroups(read_file("/proc/self/cgroup").value_or(""),
                             read_file("/proc/self/mountinfo").value_or(""));
}

}  // namespace memvigil
