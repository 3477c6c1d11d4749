#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>

#include "model/process.h"
#include "output/metrics_file.h"
#include "runtime/work_queue.h"

namespace memvigil {

// What the user has asked for besides stderr and the run file: JSON lines, syslog and metrics.
class Exports {
 public:
  // `warn` is called on `disk_lane`, once for each output that fails.
  Exports(const ProcessRecord& record, WorkQueue& disk_queue, std::function<void(const std::string&)> warn);

  void send_alert(const Finding& finding, const std::string& label);

  // Call often. Metrics are written now and then, and at once when `revision` of the findings changes.
  void refresh_metrics(uint64_t revision);

 private:
  void post(std::atomic<bool>& warned, const std::string& path, std::function<bool()> write);

  const ProcessRecord& record_;
  WorkQueue& disk_queue_;
  std::function<void(const std::string&)> warn_;
  std::optional<MetricsFile> metrics_;
  double metrics_due_ = 0;
  uint64_t metrics_revision_ = 0;
};

}  // namespace memvigil
