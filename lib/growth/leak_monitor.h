#pragma once

#include <map>
#include <optional>
#include <string>

#include "alert/leak_words.h"
#include "detect/leak_detector.h"
#include "growth/forecast_monitor.h"

namespace memvigil {

// Keeps one finding for each place that leaks.
class LeakMonitor {
 public:
  LeakMonitor(GrowthContext& context, const ForecastMonitor& forecasts);

  void review();

  bool set_holder(const std::string& id, const std::string& holder, const char* advice,
                  std::optional<LeakClass> leak_class);

 private:
  void publish(bool exact);
  std::string open_finding(const Leak& leak, const LeakCircumstances& evidence);
  void set_figures(Finding& finding, const Leak& leak) const;
  void refresh(const std::string& id, const Leak& leak, bool exact);

  GrowthContext& context_;
  const ForecastMonitor& forecasts_;
  LeakDetector detector_;
  std::map<int, std::string> finding_of_leak_;  // empty for growth that is expected
};

}  // namespace memvigil
