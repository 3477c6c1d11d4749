#include "probe/python_source.h"

#include <sys/stat.h>

#include "base/files.h"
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
  struct stat file {};
  if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode) || file.st_size > kLargestSource ||
      static_cast<double>(file.st_mtime) > loaded_by) {
    return std::nullopt;
  }
  return read_file(path);
}

}  // namespace memvigil
