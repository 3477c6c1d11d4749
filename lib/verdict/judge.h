#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/sync.h"
#include "verdict/cause_finder.h"
#include "verdict/forecast_reporter.h"
#include "verdict/leak_reporter.h"
#include "verdict/limit_follower.h"
#include "verdict/room_to_save.h"

namespace memvigil {

// Each round: evidence, then the verdicts, then words. A live run and a replay differ only in their probes.
class Judge {
 public:
  // A replay has no `fit`, and so warns of no peak.
  Judge(const Settings& settings, Verdicts& verdicts, FindingStore& findings, GrowthProbes& probes,
        FitProbes* fit = nullptr);

  void run(Round round);
  void set_holder(const std::string& finding_id, const Holder& holder);

  std::optional<LineId> line_of(const std::string& finding_id) const;
  const Round& round() const { return evidence_.round; }

  // Any thread may ask: the fewest steps until a limit is near, or until `reserve` bytes of the host's are
  // left. Nothing unless a forecast is due, whichever process tells of it.
  std::optional<double> steps_of_room(int64_t steps_taken, int64_t reserve);

 private:
  GrowthProbes& probes_;
  FitProbes* fit_;
  Evidence evidence_;
  Verdicts& verdicts_;
  CauseFinder causes_;
  LimitFollower limits_{probes_};
  LeakReporter leaks_;
  ForecastReporter forecasts_;
  Mutex room_mutex_;
  std::vector<RoomToSave> rooms_;
};

}  // namespace memvigil
