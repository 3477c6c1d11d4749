#include "probe/proc.h"

#include <sys/resource.h>
#include <unistd.h>

#include <atomic>

#include "base/files.h"
#include "base/own_descriptors.h"
#include "base/text.h"
#include "base/units.h"

namespace memvigil {

std::optional<int64_t> keyed_number(std::string_view text, std::string_view key) {
  for (size_t at = text.find(key); at != std::string_view::npos; at = text.find(key, at + 1)) {
    std::string_view rest = text.substr(at + key.size());
    if ((at > 0 && text[at - 1] != '\n') || !(rest.starts_with(':') || rest.starts_with(' '))) continue;
    rest = trim(rest.substr(1, rest.find('\n') - 1));
    const auto number = parse_integer(rest.substr(0, rest.find(' ')));
    return number && rest.ends_with("kB") ? *number * kKiB : number;
  }
  return std::nullopt;
}

ProcessMemory memory_in(std::string_view status) {
  const auto figure = [&](std::string_view key) { return keyed_number(status, key).value_or(0); };
  // gVisor gives only the sum of all kinds.
  const int64_t anonymous = keyed_number(status, "RssAnon").value_or(figure("VmRSS"));
  return {anonymous + figure("VmSwap"),        figure("RssShmem"), figure("VmSize"), figure("VmData"),
          static_cast<int>(figure("Threads")), figure("VmRSS"),    figure("VmHWM"),  figure("VmPeak")};
}

std::optional<ProcessMemory> read_process_memory(int pid) {
  const auto status = read_file(cat("/proc/", pid, "/status"));
  return status && contains(*status, "VmSize") ? std::optional(memory_in(*status)) : std::nullopt;
}

// These go by the thread, since the process's own entry is empty once its main thread has ended.
ProcessMemory read_own_memory() {
  ProcessMemory memory;
  without_taking_a_number([&] {
    memory = memory_in(read_file("/proc/thread-self/status").value_or(""));
    if (is_stand_in() && memory.threads > 1) --memory.threads;
  });
  return memory;
}

int64_t read_own_faulted_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt * getpagesize();
}

int64_t read_own_input_bytes() {
  return keyed_number(read_file("/proc/self/io").value_or(""), "rchar").value_or(0);
}

std::optional<ProcessStat> read_process_stat(int pid) { return read_stat_in(cat("/proc/", pid)); }

std::optional<ProcessStat> read_stat_in(const std::string& directory) {
  const std::string text = read_file(cat(directory, "/stat")).value_or("");
  // The name may itself hold spaces and brackets.
  const size_t name_start = text.find('(') + 1;
  const size_t name_end = text.rfind(')');
  if (name_end == std::string::npos) return std::nullopt;
  const auto fields = split(std::string_view(text).substr(name_end + 1), " ");
  if (fields.size() < 20) return std::nullopt;
  const auto number = [&](size_t index) { return parse_integer(fields[index]).value_or(0); };
  constexpr int64_t kForkedNoExec = 0x40;
  ProcessStat stat{text.substr(name_start, name_end - name_start), fields[0][0], static_cast<int>(number(1)),
                   number(19)};
  stat.forked = (number(6) & kForkedNoExec) != 0;
  // gVisor shows no flags. A fork has its parent's program and words, unless it has renamed itself.
  if (number(6) == 0 && stat.ppid > 0) {
    const std::string parent = cat("/proc/", stat.ppid);
    stat.forked = read_link(directory + "/exe") == read_link(parent + "/exe") &&
                  read_file(directory + "/cmdline") == read_file(parent + "/cmdline");
  }
  stat.reaped_cpu_ticks = number(13) + number(14);
  stat.terminal = number(4);
  stat.major_faults = number(9);
  stat.wait_status = fields.size() > 49 ? static_cast<int>(number(49)) : 0;
  return stat;
}

static constinit std::atomic<const std::string*> own_environment = nullptr;

void keep_initial_environment() {
  auto* text = new std::string;
  for (char** assignment = environ; assignment != nullptr && *assignment != nullptr; ++assignment)
    text->append(1, '\0').append(*assignment);
  own_environment = text;
}

std::string read_initial_environment(int pid) {
  if (own_environment != nullptr && pid == getpid()) return *own_environment;
  return cat('\0', read_file(cat("/proc/", pid, "/environ")).value_or(""));
}

std::optional<std::string> read_initial_variable(int pid, std::string_view name) {
  const std::string environment = read_initial_environment(pid);
  const size_t at = environment.find(cat('\0', name, '='));
  if (at == std::string::npos) return std::nullopt;
  return std::string(&environment[at + name.size() + 2]);
}

}  // namespace memvigil
