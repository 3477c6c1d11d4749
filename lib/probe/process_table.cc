#include "probe/process_table.h"

#include <unistd.h>

#include <utility>

#include "base/files.h"
#include "base/masking.h"
#include "base/text.h"
#include "probe/proc.h"

namespace memvigil {

// A pid is handed out a moment before its process shows, so each new one costs two listings.
bool ProcessTable::is_current() {
  const std::string load = read_file("/proc/loadavg").value_or("");
  const int64_t last_pid =
      parse_integer(trim(std::string_view(load).substr(load.rfind(' ') + 1))).value_or(0);
  const bool is_new = std::exchange(last_pid_, last_pid) != last_pid || last_pid == 0;
  return !std::exchange(last_pid_was_new_, is_new) && !is_new;
}

const std::map<int, int>& ProcessTable::parents() {
  if (is_current()) return parents_;
  std::map<int, int> parents;
  for (const std::string& name : list_directory("/proc")) {
    const auto pid = static_cast<int>(parse_integer(name).value_or(0));
    if (pid == 0) continue;
    const auto known = parents_.find(pid);
    parents[pid] =
        known != parents_.end() ? known->second : read_process_stat(pid).value_or(ProcessStat()).ppid;
  }
  return parents_ = std::move(parents);
}

std::vector<Descendant> ProcessTable::find_descendants() {
  std::multimap<int, int> children;
  for (const auto& [pid, parent] : parents()) children.emplace(parent, pid);
  std::vector<Descendant> found;
  const auto add_children_of = [&](int parent) {
    for (auto [child, end] = children.equal_range(parent); child != end; ++child) {
      const auto stat = read_process_stat(child->second);
      if (stat && stat->ppid == parent)
        found.push_back({child->second, parent, masked_process_name(child->second, stat->name), stat->state,
                         stat->wait_status});
    }
    children.erase(parent);
  };
  add_children_of(getpid());
  for (size_t next = 0; next < found.size();) add_children_of(found[next++].pid);
  return found;
}

}  // namespace memvigil
