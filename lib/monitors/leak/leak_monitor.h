#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "alert/leak_words.h"
#include "detect/leak_detector.h"
#include "monitors/forecast/forecast_monitor.h"
#include "monitors/leak/object_probe.h"
#include "monitors/monitor.h"

namespace memvigil {

class LeakMonitor : public Monitor {
 public:
  LeakMonitor(MonitorContext& context, const ForecastMonitor& forecasts);

  void observe(const Observation& observation) override;
  void review() override { publish(false); }
  void conclude() override;

  bool set_holder(const std::string& id, const std::string& holder, const char* advice,
                  std::optional<LeakClass> leak_class);

 private:
  void publish(bool exact);
  std::optional<LeakCircumstances> settled_evidence(const Leak& leak, bool at_once);
  std::string open_finding(const Leak& leak, const LeakCircumstances& evidence);
  void set_figures(Finding& finding, const Leak& leak) const;
  void refresh(const std::string& id, const Leak& leak, bool exact);

  MonitorContext& context_;
  const ForecastMonitor& forecasts_;
  LeakDetector detector_;
  bool is_build_tool_;
  ObjectProbe objects_;
  std::optional<Site> keeper_of_objects_;
  std::map<int, std::string> finding_of_leak_;  // empty for growth that is expected
};

}  // namespace memvigil
