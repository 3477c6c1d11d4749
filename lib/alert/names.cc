#include "alert/names.h"

#include "base/text.h"
#include "base/units.h"

namespace memvigil {
namespace {

constexpr size_t kMaxNameLength = 100;

// Drops the directories that say nothing: all of the user's, and those above a package.
std::string_view short_path(const Frame& frame) {
  const std::string_view path = frame.file;
  const size_t packages = path.rfind("-packages/");
  return packages == std::string_view::npos ? base_name(path) : path.substr(packages + 10);
}

std::string short_name(const std::string& function) {
  return function.size() <= kMaxNameLength ? function : cat(function.substr(0, kMaxNameLength), "...");
}

}  // namespace

std::string describe_frame(const Frame& frame) {
  const std::string name = short_name(frame.function);
  const std::string_view binary = base_name(frame.module);
  if (!frame.file.empty()) {
    return printable(cat(short_path(frame), frame.line > 0 ? cat(':', frame.line) : "",
                         name.empty() ? "" : cat(" in ", name),
                         binary.empty() ? "" : cat(" (", binary, ')')));
  }
  if (!name.empty()) return printable(binary.empty() ? name : cat(name, " (", binary, ')'));
  return printable(cat(binary.empty() ? "unknown code" : binary, "+0x", hexadecimal(frame.offset)));
}

std::string describe_domain(Domain domain) {
  if (domain.is_device()) return cat("GPU ", domain.ordinal(), " memory");
  return cat(domain == Domain::shm() ? "shared" : domain.name(), " memory");
}

std::string describe_limit(const Limit& limit) {
  const std::string size = format_bytes(static_cast<double>(limit.bytes));
  return limit.source == "RAM" ? cat("the ", size, " of RAM") : cat("the ", limit.source, " of ", size);
}

std::string describe_process(const Identity& identity, const std::string& label) {
  return cat("pid ", identity.pid, identity.rank ? cat(", rank ", *identity.rank) : "",
             label.empty() ? "" : cat(", ", printable(label)));
}

}  // namespace memvigil
