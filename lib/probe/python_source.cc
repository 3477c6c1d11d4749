#include "probe/python_source.h"

#include <sys/stat.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/files.h"
#include "base/named_sources.h"
#include "base/text.h"
#include "base/units.h"

namespace memvigil {
namespace {

constexpr int64_t kLargestSource = 2 * kMiB;

std::optional<std::string> read_program_argument() {
  const std::string words = read_file("/proc/self/cmdline").value_or("");
  const size_t flag = words.find(cat('\0', "-c", '\0'));
  return flag == std::string::npos ? std::nullopt : std::optional<std::string>(&words[flag + 4]);
}

}  // namespace

std::optional<std::string> read_python_source(const std::string& path, double loaded_by) {
  if (path == "<string>") return read_program_argument();
  if (auto cell = text_of_source(path)) return cell;
  struct stat file {};
  if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode) || file.st_size > kLargestSource ||
      static_cast<double>(file.st_mtime) > loaded_by) {
    return std::nullopt;
  }
  return read_file(path);
}

std::string python_class_around(std::string_view source, int line) {
  std::vector<std::pair<size_t, std::string_view>> open;  // by indentation, outermost first
  for (int number = 1; number <= line && !source.empty(); ++number) {
    std::string_view text = source.substr(0, source.find('\n'));
    source.remove_prefix(std::min(text.size() + 1, source.size()));
    const size_t indent = std::min(text.find_first_not_of(" \t"), text.size());
    text.remove_prefix(indent);
    if (!starts_with_any(text, {"class ", "def "})) continue;
    std::erase_if(open, [&](const auto& entry) { return entry.first >= indent; });
    if (text.starts_with("class "))
      open.emplace_back(indent, trim(text.substr(6, text.find_first_of("(:[") - 6)));
  }
  return open.empty() ? "" : std::string(open.back().second.substr(0, 100));
}

}  // namespace memvigil
