#pragma once

#include <optional>
#include <string>

#include "alert/loggers.h"
#include "base/options.h"
#include "model/process.h"
#include "output/alert_sink.h"
#include "output/console.h"

namespace memvigil {

std::string alert_line(const Finding& finding, const Identity& identity);
std::string syslog_line(const Finding& finding, const std::string& process);

// --alert-file and --syslog.
class AlertExports final : public AlertSink {
 public:
  AlertExports(const Settings& settings, const Identity& identity, const std::string& label,
               WorkQueue& disk_queue, Console& console);

  void send(const Alert& alert) override;

 private:
  const Identity& identity_;
  const std::string& label_;
  WorkQueue& disk_queue_;
  std::optional<AlertLogger> file_;
  std::optional<AlertLogger> syslog_;
};

}  // namespace memvigil
