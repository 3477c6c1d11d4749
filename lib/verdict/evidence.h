#pragma once

#include <map>
#include <optional>
#include <vector>

#include "detect/growth/escalation.h"
#include "detect/growth/peaks.h"
#include "verdict/round.h"

// All that is known of a process's growth, as data. Nothing here has been judged or put in words.
namespace memvigil {

// Growth that is blamed on one place, however many stacks lead there.
struct Cause {
  Leak leak;
  LeakCircumstances circumstances;
  std::optional<Frame> blame;
  Moment found;  // its step is counted as in Round::steps_taken
  std::optional<Holder> holder;
  std::optional<double> bound;  // the size at which it will end
  growth::EpochMark epoch;
  double still_held = 0;       // of its bytes, once it has ended
  bool has_come_back = false;  // since it ended. What its line then holds is another turn of a cycle

  double grown() const { return static_cast<double>(leak.bytes); }
};

// The job's peaks, as they rise towards one limit.
struct Approach {
  Budget budget;
  Forecast forecast;
  double job_bytes = 0;  // now, whereas the forecast's are as of the last peak
  bool is_alarming = false;
  bool still_grows = false;  // an alarm outlasts the growth for a while, so that it does not flap
  std::optional<double> grown_at_epoch_end;
};

struct DomainEvidence {
  std::vector<Approach> approaches;
  double within_step = 0;     // growth that no step has yet had the chance to give back
  double ignored = 0;         // growth that the user has listed
  double expected = 0;        // that, and what is bounded by its nature, since the run began
  double quick_growth = 0;    // as in LeakDetector
  double lasting_growth = 0;  // likewise
  std::optional<ModelNeed> model;
};

struct Evidence {
  Round round;
  bool is_asked_for = false;  // the user has named the size that matters
  std::vector<Cause> causes;  // in the order that they were found; none is ever removed
  std::map<Domain, DomainEvidence> domains;
};

}  // namespace memvigil
