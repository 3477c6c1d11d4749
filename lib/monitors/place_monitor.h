#pragma once

#include <set>
#include <string>
#include <vector>

#include "monitors/monitor.h"
#include "peers/place_matches.h"

namespace memvigil {

// Applies --ignore to native frames, which have no names while they allocate, and tells the run which places
// of --ignore and --mine have matched.
class PlaceMonitor final : public Monitor {
 public:
  explicit PlaceMonitor(MonitorContext& context);

  void review() override;
  void conclude() override;

  // For the last process to exit, in a run without a launcher. Empty in any other.
  std::vector<std::string> closing_warnings();

 private:
  void examine_sites();
  void publish();

  MonitorContext& context_;
  const std::vector<std::string> places_;
  const bool may_name_native_code_;
  std::set<std::string> published_;
  double examining_seconds_ = 0;
};

}  // namespace memvigil
