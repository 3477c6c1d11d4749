#pragma once

#include <optional>

#include "base/options.h"
#include "detect/growth/history.h"
#include "detect/leak.h"

// Every number that decides whether growth is a leak, or worth a forecast. docs/growth.md lists them.
namespace memvigil::growth {

// A part below this share of the whole is minor: it does not explain, confirm, continue or change it.
inline constexpr double kMinorShare = 0.25;
// A part above this share is most of it.
inline constexpr double kMostShare = 0.7;
// What recurs, be it a step, a tooth or a lump of growth, has stopped once it is this many intervals late.
inline constexpr double kMissedIntervals = 3;

// Fit.
inline constexpr size_t kFewestPoints = 8;
inline constexpr double kMostBend = 0.15;      // from a straight line, as a share of the growth
inline constexpr double kMostScatter = 0.035;  // likewise, for what was given back, and for "no slowing"

// Attribute.
inline constexpr double kStandardErrors = 5;    // so that luck is never a leak
inline constexpr double kConfirmedErrors = 3;   // where the kernel's count rises too
inline constexpr double kToothVariation = 0.5;  // epochs differ in height and length by up to this share

// Judge: how much. A grain is 1 MiB, or one item.
inline constexpr double kLeastShareOfHeadroom = 0.02;
inline constexpr double kLeastGrains = 8;    // however little is free
inline constexpr double kEnoughGrains = 64;  // however much is free
inline constexpr double kLowerBar = 0.5;     // of that size, for one worker's copies and at exit

// Judge: for how long, in steps.
inline constexpr double kEnoughSteps = 64;
inline constexpr double kWarmUpSteps = 16;  // warm-up can look steady for this long
inline constexpr double kLongSeconds = 60;  // too long to wait for slow steps, or for files to be read
inline constexpr double kUrgentShare =
    0.05;  // of the headroom: too much to wait for more steps, or to stay a note
inline constexpr double kLatestShare = 0.09;  // the same, while a few more steps may still acquit it

// Judge: for how long, by the clock.
inline constexpr double kBriefSeconds = 2;        // a burst, or freeing everything on the way out
inline constexpr double kEnoughSeconds = 6;       // longer than a quick load
inline constexpr double kSetUpSeconds = 300;      // loading or evaluation, in a job that takes steps
inline constexpr double kCriticalShare = 0.4;     // of the headroom: too much to wait even for those
inline constexpr double kKernelLagSeconds = 0.5;  // its figures may be this old

// A leak that has ended comes back on this many times the evidence, so that it cannot flap.
inline constexpr double kReturnFactor = 2;

// Forecast: the shares of the headroom at which it warns. A buffer that fills looks like a leak until it is
// full, so the warning comes as late as it can and still be out before a quarter is gone.
inline constexpr double kAlarmingShare = 0.17;
inline constexpr double kAlarmingShareElsewhere = 0.2;  // later, as the process that grows knows the line
inline constexpr double kAlarmingShareOfLoading = 0.85;

// Forecast: the estimate.
inline constexpr size_t kFewestPeaks = 5;        // a job may die within thirty steps
inline constexpr double kSlowStepSeconds = 0.5;  // a longer step is watched by the clock too
inline constexpr double kMostColleagues = 16;    // processes that grow alike under one limit
inline constexpr double kChangeOfPace = 0.1;     // beyond this, the later half of a rise gives the pace
inline constexpr double kLeastDoubt = 0.05;      // widens the range of a forecast

double grain_of(Unit unit);
// The size from which growth counts.
double least_size(Unit unit, std::optional<double> headroom, const LeakMinimum& minimum = {});

// What is known of steady growth when it is judged.
struct Evidence {
  SeriesKind kind;
  Axis axis;
  double size;  // in multiples of the least that counts
  double grains;
  double span;  // along the axis
  double seconds;
  double share_of_run;
  double share_of_headroom;
  double share_read = 0;  // the process's input meanwhile, over the growth
  bool slows = false;
};

// Where the job stands.
struct Situation {
  bool at_exit = false;       // no later drop can acquit a rise, so less of one will do
  bool takes_slight = false;  // at exit: growth too small to matter is mentioned all the same
  bool expects_steps = false;
  double longest_step = 0;  // in seconds
};

// Whether it is worth a finding. escalation.h says when that becomes an alert.
bool matters(const Evidence& growth, const Situation& situation);

}  // namespace memvigil::growth
