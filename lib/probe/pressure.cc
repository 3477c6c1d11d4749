#include "probe/pressure.h"

#include "base/files.h"
#include "base/text.h"

namespace memvigil {

std::optional<double> parse_pressure(std::string_view text) {
  constexpr std::string_view kTotal = "total=";
  const std::string_view line = text.substr(0, text.find('\n'));
  const size_t at = line.find(kTotal);
  if (!line.starts_with("some ") || at == std::string_view::npos) return std::nullopt;
  const auto microseconds = parse_integer(trim(line.substr(at + kTotal.size())));
  return microseconds ? std::optional(static_cast<double>(*microseconds) * 1e-6) : std::nullopt;
}

std::optional<double> read_memory_pressure(const std::vector<MemoryCgroup>& cgroups) {
  for (const MemoryCgroup& cgroup : cgroups) {
    if (!cgroup.is_v2) continue;
    if (const auto text = read_file(cat(cgroup.directory, "/memory.pressure"))) return parse_pressure(*text);
  }
  return parse_pressure(read_file("/proc/pressure/memory").value_or(""));
}

}  // namespace memvigil
