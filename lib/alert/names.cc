#include "alert/names.h"

#include <algorithm>
#include <cmath>

#include "base/named_sources.h"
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

// A function and its class. The package's name stands for the scopes around them.
std::string_view last_two_scopes(std::string_view name) {
  const std::string_view separator = contains(name, "::") ? "::" : ".";
  const size_t last = name.rfind(separator);
  const size_t before =
      last == std::string_view::npos || last == 0 ? std::string_view::npos : name.rfind(separator, last - 1);
  return before == std::string_view::npos ? name : name.substr(before + separator.size());
}

}  // namespace

std::string describe_frame(const Frame& frame) {
  const std::string name = short_name(frame.function);
  const std::string_view binary = base_name(frame.module);
  if (frame.file.starts_with(kCellPrefix) && parse_integer(frame.file.substr(kCellPrefix.size())))
    return printable(cat(frame.file, ", line ", frame.line, name == "<module>" ? "" : cat(" in ", name)));
  if (!frame.file.empty()) {
    return printable(cat(short_path(frame), frame.line > 0 ? cat(':', frame.line) : "",
                         name.empty() ? "" : cat(" in ", name),
                         binary.empty() ? "" : cat(" (", binary, ')')));
  }
  if (!name.empty()) return printable(binary.empty() ? name : cat(name, " (", binary, ')'));
  return printable(cat(binary.empty() ? "unknown code" : binary, "+0x", hexadecimal(frame.offset)));
}

std::string format_amount(Unit unit, double amount) {
  if (unit == Unit::kBytes) return format_bytes(amount);
  if (amount >= 9.95) return format_count(std::llround(std::min(amount, 1e18)));
  // Two significant digits, since one descriptor in a thousand steps is a leak too.
  std::string text =
      format_fixed(amount, 1 - static_cast<int>(std::floor(std::log10(std::max(amount, 1e-6)))));
  while (text.ends_with('0')) text.pop_back();
  return text.ends_with('.') ? text.substr(0, text.size() - 1) : text;
}

std::string describe_package(const Frame& frame) {
  return printable(cat(frame.package, frame.version.empty() ? "" : " ", frame.version));
}

std::string describe_library_call(const Frame& frame) {
  if (frame.function.empty()) return describe_frame(frame);
  return printable(cat(short_name(std::string(last_two_scopes(frame.function))),
                       frame.file.empty() ? "" : cat(" (", short_path(frame), ':', frame.line, ')')));
}

std::string describe_domain(Domain domain) {
  if (domain.counts_items())
    return domain == Domain::threads() ? "the number of threads" : "the number of open descriptors";
  if (domain.is_device()) return cat("GPU ", domain.ordinal(), " memory");
  return cat(domain == Domain::shm() ? "shared" : domain.name(), " memory");
}

std::string describe_limit(const Limit& limit) {
  const std::string size = format_amount(limit.unit, static_cast<double>(limit.bytes));
  return limit.source == "RAM" ? cat("the ", size, " of RAM") : cat("the ", limit.source, " of ", size);
}

std::string describe_process(const Identity& identity, const std::string& label) {
  return cat("pid ", identity.pid, identity.rank ? cat(", rank ", *identity.rank) : "",
             label.empty() ? "" : cat(", ", printable(label)));
}

}  // namespace memvigil
