#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <set>

#include "detect/placement.h"
#include "model/threads.h"

namespace memvigil {

// One look at a job that has taken no step for a while. Activity is that since the look before.
struct ActivitySample {
  double seconds = 0;
  Wait wait = Wait::kUnknown;  // of the thread that takes the steps
  Placement placement = Placement::kOutside;
  uint64_t position = 0;   // tells its stacks apart
  bool side_work = false;  // an evaluation or a checkpoint
  bool on_gpu = false;
  bool is_rank = false;
  bool is_armed = true;  // a process that is not is looked at only for the sake of others

  bool computing = false;          // it uses the CPU, or would if it got one
  bool producing = false;          // it allocates, reads or writes
  bool helpers_computing = false;  // other threads, or child processes
  bool helpers_transferring = false;
  bool ranks_working = false;
  bool thrashing = false;
};

enum class StallKind : uint8_t { kIdle, kSpinning, kBusy, kThrashing };

struct Stall {
  StallKind kind = StallKind::kIdle;
  double quiet_seconds = 0;  // without a step
  double idle_seconds = 0;
};

// Whether waiting there, in that way, could ever be a stall.
bool could_stall(const ActivitySample& look);

// Decides when a job has gone too long without a step. docs/stalls.md gives the rules.
class StallDetector {
 public:
  explicit StallDetector(std::optional<double> stall_after) : stall_after_(stall_after) {}

  void note_steps(int64_t taken, double seconds);
  // Training was armed or disarmed, or a phase changed.
  void note_milestone(double seconds);
  // Does nothing to a stall that has been found: waking up does not cure it.
  void note_suspension(double seconds);
  void observe(const ActivitySample& look);

  const std::optional<Stall>& stall() const { return stall_; }
  // Until a stall, if nothing changes.
  double seconds_left() const { return seconds_left_; }
  // When it last did something that other ranks may be waiting for.
  double worked_at() const { return worked_at_; }
  double quiet_since() const { return quiet_since_; }
  double patience() const;
  double look_interval() const;
  std::optional<double> usual_step_seconds() const { return usual_step_; }

 private:
  void restart(double seconds);
  void restart_clocks(double seconds);
  bool shows_progress(const ActivitySample& look);
  double idle_limit(const ActivitySample& look) const;
  void judge(const ActivitySample& look);

  std::optional<double> stall_after_;
  int64_t taken_ = 0;
  double stepped_at_ = 0;
  std::optional<double> usual_step_;
  double longest_idle_ = 0;  // of the spells that ended by themselves

  double quiet_since_ = 0;
  double idle_since_ = 0;
  double worked_at_ = -INFINITY;
  double idle_seen_ = 0;
  double thrashing_seconds_ = 0;
  double looked_at_ = 0;
  int looks_since_helpers_ = 0;
  int looks_in_progress_ = 0;
  int idle_looks_ = 0;
  uint64_t position_ = 0;
  double moved_at_ = 0;
  std::set<uint64_t> positions_;
  double seconds_left_ = INFINITY;
  std::optional<Stall> stall_;
};

}  // namespace memvigil
