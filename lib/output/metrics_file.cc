#include "output/metrics_file.h"

#include <unistd.h>
#include <cerrno>

#include "alert/metrics.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "probe/identity.h"
#include "record/fold.h"
#include "runtime/process_state.h"

namespace memvigil {
namespace {

constexpr std::string_view kMetricsSuffix = ".prom";
constexpr double kMetricsInterval = 5;

constinit std::atomic<bool> warned_of_metrics = false;  // forked children inherit it

}  // namespace

// Containers that share the directory have pids of their own.
MetricsFile::MetricsFile(const std::string& directory, const ProcessRecord& record, WorkQueue& disk_queue,
                         Console& console)
    : record_(record),
      disk_queue_(disk_queue),
      console_(console),
      directory_(directory),
      prefix_(cat("memvigil-",
                  hexadecimal(hash_text(record.identity.host + read_link("/proc/self/ns/pid")) >> 32), '-')),
      path_(cat(directory, '/', prefix_, record.identity.pid, kMetricsSuffix)) {}

void MetricsFile::refresh(uint64_t revision) {
  // Workers come and go, and each would leave a series of its own in Prometheus.
  if (record_.findings.empty() && (record_.progress.seconds <= 0 || is_worker(record_))) return;
  if (record_.ending) {
    disk_queue_.post([this] {
      unlink(path_.c_str());
      remove_those_of_dead_processes();
    });
  } else if (process_age() >= due_ || revision != revision_) {
    due_ = process_age() + kMetricsInterval;
    revision_ = revision;
    disk_queue_.post([this, text = prometheus_text({&record_, 1})] {
      remove_those_of_dead_processes();
      if (make_directories(directory_) && replace_file(path_, text)) return;
      const int error = errno;
      if (!warned_of_metrics.exchange(true))
        console_.warn(cat("cannot write to ", directory_, ": ", error_text(error)));
    });
  }
}

void MetricsFile::remove_those_of_dead_processes() const {
  for (const std::string& name : list_directory(directory_)) {
    if (!name.starts_with(prefix_) || !name.ends_with(kMetricsSuffix)) continue;
    const auto pid =
        parse_integer(name.substr(prefix_.size(), name.size() - prefix_.size() - kMetricsSuffix.size()));
    if (pid && !process_exists(*pid)) unlink(cat(directory_, '/', name).c_str());
  }
}

}  // namespace memvigil
