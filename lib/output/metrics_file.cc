#include "output/metrics_file.h"

#include <unistd.h>

#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "probe/identity.h"

namespace memvigil {
namespace {

constexpr std::string_view kMetricsSuffix = ".prom";

}  // namespace

// Containers that share the directory have pids of their own.
MetricsFile::MetricsFile(const std::string& directory, const Identity& identity)
    : directory_(directory),
      prefix_(cat("memvigil-", hexadecimal(hash_text(identity.host + read_link("/proc/self/ns/pid")) >> 32),
                  '-')),
      path_(cat(directory, '/', prefix_, identity.pid, kMetricsSuffix)) {}

bool MetricsFile::write(const std::string& text) const {
  return make_directories(directory_) && replace_file(path_, text);
}

void MetricsFile::remove() const { unlink(path_.c_str()); }

void MetricsFile::remove_those_of_dead_processes() const {
  for (const std::string& name : list_directory(directory_)) {
    if (!name.starts_with(prefix_) || !name.ends_with(kMetricsSuffix)) continue;
    const auto pid =
        parse_integer(name.substr(prefix_.size(), name.size() - prefix_.size() - kMetricsSuffix.size()));
    if (pid && !process_exists(*pid)) unlink(cat(directory_, '/', name).c_str());
  }
}

}  // namespace memvigil
