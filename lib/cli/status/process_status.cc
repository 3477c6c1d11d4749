#include "cli/status/process_status.h"

#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <sys/resource.h>

#include <nlohmann/json.hpp>

#include <array>
#include <iostream>
#include <map>

#include "alert/names.h"
#include "alert/thread_words.h"
#include "base/files.h"
#include "base/masking.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "probe/identity.h"
#include "probe/kernel_wait.h"
#include "probe/limits.h"
#include "record/json.h"
#include "report/table.h"
#include "report/words.h"

namespace memvigil {
namespace {

struct KindOfMemory {
  const char* name;
  const char* key;
};

constexpr std::array<KindOfMemory, 6> kKindsOfMemory{{{"resident", "VmRSS"},
                                                      {"anonymous", "RssAnon"},
                                                      {"shared", "RssShmem"},
                                                      {"files", "RssFile"},
                                                      {"swapped", "VmSwap"},
                                                      {"address_space", "VmSize"}}};

Json memory_over(const std::string& first, const std::string& last, double seconds) {
  Json memory = Json::object();
  for (const auto& [name, key] : kKindsOfMemory) {
    const auto bytes = keyed_number(last, key);
    if (!bytes) continue;
    const auto change = static_cast<double>(*bytes - keyed_number(first, key).value_or(0));
    memory[name] = {{"bytes", *bytes}, {"bytes_per_second", seconds > 0 ? change / seconds : 0}};
  }
  return memory;
}

Json limits_of(int pid, const ProcessMemory& memory) {
  const auto cgroups = find_memory_cgroups(read_file(cat("/proc/", pid, "/cgroup")).value_or(""),
                                           read_file("/proc/self/mountinfo").value_or(""));
  std::vector<Budget> budgets = read_host_budgets(cgroups, memory, std::nullopt);
  std::erase_if(budgets, [](const Budget& budget) { return budget.sharers == Sharers::kProcess; });  // ours
  add_throttling_budgets(budgets, cgroups, memory);
  const auto add_rlimit = [&](decltype(RLIMIT_AS) resource, const char* name, int64_t used) {
    rlimit limit{};
    if (prlimit(pid, resource, nullptr, &limit) == 0 && limit.rlim_cur <= INT64_MAX)
      budgets.push_back({{static_cast<int64_t>(limit.rlim_cur), name}, used});
  };
  add_rlimit(RLIMIT_AS, "RLIMIT_AS", memory.address_space);
  add_rlimit(RLIMIT_DATA, "RLIMIT_DATA", memory.data);
  std::ranges::sort(budgets, {}, &Budget::headroom);
  Json limits = Json::array();
  for (const Budget& budget : budgets) {
    limits.push_back(
        {{"source", budget.limit.source}, {"bytes", budget.limit.bytes}, {"free_bytes", budget.headroom()}});
  }
  return limits;
}

Json threads_of(int pid) {
  Json threads = Json::array();
  for (const std::string& tid : list_directory(cat("/proc/", pid, "/task"))) {
    const std::string directory = cat("/proc/", pid, "/task/", tid);
    const auto stat = read_stat_in(directory);
    if (!stat || stat->state == 'Z') continue;
    const KernelWait wait = read_kernel_wait(directory, stat->state);
    threads.push_back({{"tid", parse_integer(tid).value_or(0)},
                       {"name", masked_process_name(pid, stat->name)},
                       {"wait", name_of(wait.wait)},
                       {"lock_holder", wait.lock_holder != 0 ? Json(wait.lock_holder) : Json()}});
  }
  return threads;
}

std::string memory_tables(const Json& status, const Style& style) {
  Table memory("lrr", {"memory", "now", "trend"});
  for (const auto& [name, key] : kKindsOfMemory) {
    if (!status["memory"].contains(name)) continue;
    const double rate = status["memory"][name]["bytes_per_second"];
    memory.add({name == std::string_view("address_space") ? "address space"
                : name == std::string_view("resident")    ? "resident, with files"
                                                          : name,
                format_bytes(status["memory"][name]["bytes"]),
                rate == 0 ? "flat" : cat(format_change(rate), "/s")});
  }
  const double growth =
      status["memory"][status["memory"].contains("anonymous") ? "anonymous" : "resident"]["bytes_per_second"];
  Table limits("lrrr", {"limit", "size", "free", "at this rate"});
  for (const Json& limit : status["limits"]) {
    const double free = limit["free_bytes"];
    limits.add({limit["source"], format_bytes(limit["bytes"]), format_bytes(free),
                growth > 0 ? format_seconds(free / growth) : ""});
  }
  return memory.render(style) + limits.render(style);
}

std::string threads_table(const Json& status, const Style& style, bool in_full) {
  constexpr size_t kShownIds = 4;
  std::map<std::tuple<bool, std::string, std::string>, std::vector<int>> groups;
  for (const Json& thread : status["threads"]) {
    const Wait wait =
        enum_named<Wait>(kWaitNames, thread["wait"].get<std::string>()).value_or(Wait::kUnknown);
    const Json& holder = thread["lock_holder"];
    const std::string doing =
        cat(describe_wait(wait), holder.is_null() ? "" : cat(" that ", holder.get<int>(), " holds"));
    const bool is_main = thread["tid"] == status["pid"];
    groups[{!is_main, is_main ? "main" : printable(thread["name"].get<std::string>()), doing}].push_back(
        thread["tid"]);
  }
  Table table("lll", {"thread", "ids", "now"});
  for (const auto& [key, ids] : groups) {
    const size_t shown = in_full ? ids.size() : std::min(ids.size(), kShownIds);
    table.add({std::get<1>(key),
               cat(absl::StrJoin(ids.begin(), ids.begin() + static_cast<ptrdiff_t>(shown), ", "),
                   shown < ids.size() ? cat(" and ", ids.size() - shown, " more") : ""),
               std::get<2>(key)});
  }
  return table.render(style);
}

std::string process_text(const Json& status, bool in_full) {
  const int pid = status["pid"];
  const Style style = stdout_style();
  const bool is_watched =
      std::ranges::any_of(status["threads"], [](const Json& thread) { return thread["name"] == "memvigil"; });
  const bool may_trace = !read_file(cat("/proc/", pid, "/syscall")).value_or("").empty();
  return cat(
      shortened(cat("pid ", pid, ": ", printable(status["command"].get<std::string>())), style.columns), '\n',
      style.paint(Tone::kFaint, cat("as the kernel saw it over ", format_seconds(status["seconds"]))), '\n',
      memory_tables(status, style), threads_table(status, style, in_full),
      may_trace ? "" : "\nWhat a thread waits for is shown only to one who may trace it: try sudo.\n",
      is_watched
          ? "\nmemvigil is watching it. For its findings, run `memvigil status` where it was started.\n"
          : cat("\nFor lines and alerts: memvigil attach ", pid, '\n'));
}

}  // namespace

int show_process_status(int pid, double seconds, const StatusView& view) {
  constexpr double kShortestFrame = 0.5;
  if (view.repeats) seconds = std::max(seconds, kShortestFrame);
  const std::string path = cat("/proc/", pid, "/status");
  std::string first = read_file(path).value_or("");
  if (!contains(first, "VmSize"))
    return usage_error(cat("there is no running process ", pid, ", and no such directory"));
  const Identity identity = read_identity(pid);
  for (bool has_shown = false;; has_shown = true) {
    absl::SleepFor(absl::Seconds(seconds));
    const std::string last = read_file(path).value_or("");
    if (!contains(last, "VmSize"))
      return has_shown ? 0 : usage_error(cat("process ", pid, " has just ended"));
    const Json status{{"pid", pid},
                      {"command", identity.command},
                      {"seconds", seconds},
                      {"memory", memory_over(std::exchange(first, last), last, seconds)},
                      {"limits", limits_of(pid, memory_in(last))},
                      {"threads", threads_of(pid)}};
    if (!view.repeats) {
      std::cout << (view.as_json ? json_text(status, 2) + '\n' : process_text(status, view.in_full));
      return 0;
    }
    show_frame(process_text(status, view.in_full), false);
  }
}

}  // namespace memvigil
