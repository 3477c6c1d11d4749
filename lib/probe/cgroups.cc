#include "probe/cgroups.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "probe/identity.h"
#include "probe/proc.h"

namespace memvigil {
namespace {

constexpr std::string_view kV1KillCounter = "/memory.oom_control";
constexpr std::string_view kV2KillCounter = "/memory.events";
constexpr std::string_view kMachineKillCounter = "/proc/vmstat";

// The mount table writes a space or a backslash in octal, as \040.
std::string unescaped(std::string_view field) {
  std::string text;
  for (size_t at = 0; at < field.size(); ++at) {
    const auto code = field[at] == '\\' ? parse_integer(field.substr(at + 1, 3), 8) : std::nullopt;
    text += code ? static_cast<char>(*code) : field[at];
    at += code ? 3 : 0;
  }
  return text;
}

bool lists(std::string_view controllers, std::string_view controller) {
  return std::ranges::count(split(controllers, ","), controller) > 0;
}

std::optional<int64_t> read_number_file(const std::string& path) {
  return parse_integer(trim(read_file(path).value_or("")));
}

// Version 2 says "max" for no limit, and version 1 gives a huge number.
std::optional<int64_t> if_bounded(std::optional<int64_t> bytes) {
  return bytes && *bytes < int64_t{1} << 60 ? bytes : std::nullopt;
}

std::string oom_kill_counter(const std::vector<MemoryCgroup>& cgroups) {
  for (const MemoryCgroup& cgroup : cgroups) {
    std::string path = cat(cgroup.directory, cgroup.is_v2 ? kV2KillCounter : kV1KillCounter);
    if (access(path.c_str(), R_OK) == 0) return path;
  }
  return std::string(kMachineKillCounter);
}

int64_t cgroup_id_of(const std::string& counter) {
  struct stat directory {};
  stat(counter.substr(0, counter.rfind('/')).c_str(), &directory);
  return static_cast<int64_t>(directory.st_ino);
}

// Lines read "ID:CONTROLLERS:PATH". Version 2's has no controllers.
std::optional<std::string_view> cgroup_path(std::string_view memberships, std::string_view controller,
                                            bool is_v2) {
  for (const std::string_view line : split(memberships, "\n")) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    const std::string_view controllers = line.substr(first + 1, second - first - 1);
    if (is_v2 ? controllers.empty() : lists(controllers, controller)) return line.substr(second + 1);
  }
  return std::nullopt;
}

std::vector<MemoryCgroup> cgroups_up_to_mount(std::string_view path, std::string_view root,
                                              std::string_view mount_point, bool is_v2) {
  // In a container the mount shows only the part of the tree below its root.
  if (root != "/") path = path.starts_with(cat(root, '/')) ? path.substr(root.size()) : "";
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
  return if_bounded(read_number_file(directory + (is_v2 ? "/memory.max" : "/memory.limit_in_bytes")));
}

std::optional<int64_t> MemoryCgroup::inherited_limit() const {
  if (is_v2) return limit();
  const auto bytes =
      keyed_number(read_file(directory + "/memory.stat").value_or(""), "hierarchical_memory_limit");
  return bytes ? if_bounded(bytes) : limit();
}

std::optional<int64_t> MemoryCgroup::throttling_limit() const {
  return is_v2 ? read_number_file(directory + "/memory.high") : std::nullopt;
}

int64_t MemoryCgroup::swap_limit() const {
  if (read_number_file(is_v2 ? "/proc/sys/vm/swappiness" : directory + "/memory.swappiness") == 0) return 0;
  if (is_v2) return read_number_file(directory + "/memory.swap.max").value_or(INT64_MAX);
  const auto with_swap = if_bounded(read_number_file(directory + "/memory.memsw.limit_in_bytes"));
  return with_swap ? *with_swap - limit().value_or(*with_swap) : INT64_MAX;
}

int64_t MemoryCgroup::swap_usage() const {
  if (is_v2) return read_number_file(directory + "/memory.swap.current").value_or(0);
  return keyed_number(read_file(directory + "/memory.stat").value_or(""), "total_swap").value_or(0);
}

std::optional<int64_t> MemoryCgroup::usage() const {
  auto bytes = read_number_file(directory + (is_v2 ? "/memory.current" : "/memory.usage_in_bytes"));
  if (!bytes) return std::nullopt;
  // Without it, the cache would pass for use.
  const auto stat = read_file(directory + "/memory.stat");
  if (!stat) return std::nullopt;
  for (const std::string_view cache : {"active_file", "inactive_file", "slab_reclaimable"}) {
    *bytes -= keyed_number(*stat, cat(is_v2 ? "" : "total_", cache)).value_or(0);
  }
  // Version 1 does not say how much of the kernel's memory is caches of names and inodes. As a rule, most.
  if (!is_v2) *bytes -= read_number_file(directory + "/memory.kmem.usage_in_bytes").value_or(0);
  return std::max<int64_t>(*bytes, 0);
}

static std::vector<MemoryCgroup> find_cgroups(std::string_view controller, std::string_view memberships,
                                              std::string_view mounts) {
  // Where both versions are mounted, a controller belongs to version 1.
  const bool is_v2 = !cgroup_path(memberships, controller, false);
  const auto path = cgroup_path(memberships, controller, is_v2);
  if (!path) return {};
  for (const std::string_view line : split(mounts, "\n")) {
    if (!contains(line, is_v2 ? " - cgroup2 " : " - cgroup ")) continue;
    const auto fields = split(line, " ");
    if (fields.size() > 4 && (is_v2 || lists(fields.back(), controller))) {
      return cgroups_up_to_mount(*path, unescaped(fields[3]), unescaped(fields[4]), is_v2);
    }
  }
  return {};
}

std::vector<MemoryCgroup> find_memory_cgroups(std::string_view memberships, std::string_view mounts) {
  return find_cgroups("memory", memberships, mounts);
}

std::vector<std::string> find_own_task_cgroups() {
  std::vector<std::string> directories;
  for (const auto& cgroup :
       find_cgroups("pids", read_own_cgroup_memberships(), read_file("/proc/self/mountinfo").value_or("")))
    directories.push_back(cgroup.directory);
  return directories;
}

std::vector<TaskBudget> read_cgroup_task_budgets(const std::vector<std::string>& directories) {
  std::vector<TaskBudget> budgets;
  for (const std::string& directory : directories) {
    if (const auto limit = read_number_file(directory + "/pids.max"))
      budgets.push_back({*limit, read_number_file(directory + "/pids.current").value_or(0)});
  }
  return budgets;
}

std::vector<MemoryCgroup> find_own_memory_cgroups() {
  return find_memory_cgroups(read_own_cgroup_memberships(), read_file("/proc/self/mountinfo").value_or(""));
}

std::string read_own_cgroup_memberships() { return read_file("/proc/self/cgroup").value_or(""); }

std::optional<OomKills> read_oom_kills(const std::vector<MemoryCgroup>& cgroups) {
  OomKills kills{.machine = machine_id(), .counter = oom_kill_counter(cgroups)};
  const auto count = read_oom_kill_count(kills);
  if (!count) return std::nullopt;
  kills.count = *count;
  kills.cgroup = cgroup_id_of(kills.counter);
  return kills;
}

std::optional<int64_t> read_oom_kill_count(const OomKills& earlier) {
  const std::string& counter = earlier.counter;
  const bool is_counter = counter == kMachineKillCounter || counter.ends_with(kV1KillCounter) ||
                          counter.ends_with(kV2KillCounter);
  if (!is_counter || (earlier.cgroup && earlier.cgroup != cgroup_id_of(counter))) return std::nullopt;
  return keyed_number(read_file(counter).value_or(""), "oom_kill");
}

}  // namespace memvigil
