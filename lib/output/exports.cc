#include "output/exports.h"

#include <nlohmann/json.hpp>

#include <cerrno>
#include <cmath>
#include <utility>

#include "alert/metrics.h"
#include "alert/sinks.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "record/fold.h"
#include "record/json.h"
#include "runtime/process_state.h"

namespace memvigil {
namespace {

constexpr double kMetricsInterval = 5;

// Forked children inherit these, and so do not repeat a warning.
constinit std::atomic<bool> warned_of_alert_file = false;
constinit std::atomic<bool> warned_of_syslog = false;
constinit std::atomic<bool> warned_of_metrics = false;

std::string alert_line(const Finding& finding, const Identity& identity) {
  Json json = public_json(finding, identity);
  json["run_id"] = identity.run_id;
  json["time"] = std::round(static_cast<double>(nanoseconds_on(CLOCK_REALTIME)) * 1e-6) / 1000;
  return json_text(json) + '\n';
}

}  // namespace

Exports::Exports(const ProcessRecord& record, WorkQueue& disk_queue,
                 std::function<void(const std::string&)> warn)
    : record_(record), disk_queue_(disk_queue), warn_(std::move(warn)) {
  if (!settings().metrics_directory.empty()) metrics_.emplace(settings().metrics_directory, record.identity);
}

void Exports::post(std::atomic<bool>& warned, const std::string& path, std::function<bool()> write) {
  disk_queue_.post([this, &warned, path, write = std::move(write)] {
    if (write()) return;
    const int error = errno;
    if (!warned.exchange(true)) warn_(cat("cannot write to ", path, ": ", error_text(error)));
  });
}

void Exports::send_alert(const Finding& finding, const std::string& label) {
  if (!settings().alert_file.empty()) {
    post(warned_of_alert_file, settings().alert_file, [line = alert_line(finding, record_.identity)] {
      return append_alert_line(settings().alert_file, line);
    });
  }
  if (!settings().syslog_socket.empty()) {
    post(warned_of_syslog, settings().syslog_socket, [finding, label, identity = record_.identity] {
      return send_to_syslog(settings().syslog_socket, finding, identity, label);
    });
  }
}

void Exports::refresh_metrics(uint64_t revision) {
  // Workers come and go, and each would leave a series of its own in Prometheus.
  const bool worth_a_file =
      !record_.findings.empty() || (record_.progress.seconds > 0 && !is_worker(record_));
  if (!metrics_ || !worth_a_file) return;
  const MetricsFile& file = *metrics_;
  if (record_.ending) {
    disk_queue_.post([&file] {
      file.remove();
      file.remove_those_of_dead_processes();
    });
  } else if (process_age() >= metrics_due_ || revision != metrics_revision_) {
    metrics_due_ = process_age() + kMetricsInterval;
    metrics_revision_ = revision;
    post(warned_of_metrics, settings().metrics_directory, [&file, text = prometheus_text({&record_, 1})] {
      file.remove_those_of_dead_processes();
      return file.write(text);
    });
  }
}

}  // namespace memvigil
