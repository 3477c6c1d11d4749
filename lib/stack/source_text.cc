#include "stack/source_text.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <ctime>

#include "base/files.h"
#include "base/masking.h"
#include "base/named_sources.h"
#include "base/text.h"
#include "base/units.h"

namespace memvigil {
namespace {

constexpr off_t kLargestSourceFile = 4 * kMiB;
constexpr size_t kLongestReadLine = 2000;
constexpr size_t kLongestShownLine = 120;
constexpr time_t kFileClockSkew = 5;

const time_t library_loaded_at = time(nullptr);  // forked children keep it, as they keep the code

std::string read_raw_line(const File& file, int wanted) {
  std::string chunk(16 * kKiB, '\0');
  std::string text;
  int line = 1;
  for (off_t offset = 0; line <= wanted && offset < kLargestSourceFile;) {
    const size_t size = file.read_at(offset, chunk.data(), chunk.size());
    if (size == 0) break;
    offset += static_cast<off_t>(size);
    for (const char letter : std::string_view(chunk).substr(0, size)) {
      if (line == wanted && text.size() < kLongestReadLine) text += letter == '\t' ? ' ' : letter;
      if (letter == '\n') ++line;
    }
  }
  return text;
}

std::string line_of_text(std::string_view text, int line) {
  for (; line > 1 && contains(text, "\n"); --line) text.remove_prefix(text.find('\n') + 1);
  return line == 1 ? std::string(text.substr(0, std::min(text.find('\n'), kLongestReadLine))) : "";
}

bool is_unchanged_file(const std::string& path) {
  struct stat status {};
  return path.starts_with('/') && !starts_with_any(path, {"/dev/fd/", "/dev/std", "/proc/"}) &&
         stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         status.st_mtime <= library_loaded_at + kFileClockSkew;
}

}  // namespace

std::string read_source_text(const std::string& path, int line) {
  const std::optional<std::string> cell = text_of_source(path);
  if (line <= 0 || (!cell && !is_unchanged_file(path))) return {};
  const std::string raw =
      cell ? line_of_text(*cell, line) : read_raw_line(File(path, O_RDONLY | O_NONBLOCK), line);
  std::string text = printable(trim(masked_source(trim(raw), cell || path.ends_with(".py") ? "#" : "//")));
  if (text.size() <= kLongestShownLine) return text;
  size_t end = kLongestShownLine - 3;
  while ((static_cast<unsigned char>(text[end]) & 0xc0) == 0x80) --end;  // within a character
  return cat(text.substr(0, end), "...");
}

}  // namespace memvigil
