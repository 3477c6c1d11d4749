#pragma once

#include <optional>
#include <set>

#include "detect/stall_rules.h"

namespace memvigil {

// What a job that has taken no step for a while is doing, and has done since the sample before.
struct ActivitySample {
  double seconds = 0;
  Wait wait = Wait::kUnknown;  // of the training thread
  LoopPosition position = LoopPosition::kOutside;
  uint64_t stack_hash = 0;
  bool side_work = false;  // an evaluation or a checkpoint
  bool on_gpu = false;
  bool is_rank = false;
  bool runs_ahead =
      false;  // its steps are only queued on a device, which it then waits for like anything else
  bool goes_round = false;  // the same lines
  bool is_armed = true;     // a process that is not is sampled only for the sake of others

  bool computing = false;          // it uses the CPU, or would if it got one
  bool producing = false;          // it allocates, reads or writes
  bool helpers_computing = false;  // other threads, or child processes
  bool helpers_transferring = false;
  bool ranks_working = false;
  bool thrashing = false;
};

struct Stall {
  Activity activity = Activity::kIdle;
  double quiet_seconds = 0;   // without a step
  double lasted_seconds = 0;  // in that activity
};

// Whether waiting there, in that way, could ever be a stall.
bool could_stall(const ActivitySample& sample);

// Tells a sample's activity, keeps the time that the activity has lasted, and holds that against the rules.
class StallDetector {
 public:
  explicit StallDetector(std::optional<double> stall_after) : stall_after_(stall_after) {}

  void note_steps(int64_t taken, double seconds);
  // Training was armed or disarmed, or a phase changed.
  void note_milestone(double seconds);
  // Does nothing to a stall that has been found: waking up does not cure it.
  void note_suspension(double seconds);
  void observe(const ActivitySample& sample);
  // Other processes account for the wait. Takes back a stall, and finds none for so long.
  void excuse(double now, double seconds);

  const std::optional<Stall>& stall() const { return spell_.stall; }
  // Until a stall, if nothing changes.
  double seconds_left() const { return spell_.seconds_left; }
  // When it last did something that other ranks may be waiting for.
  double worked_at() const { return worked_at_; }
  // It has shown no progress of its own for some samples.
  bool stands_still() const { return still_samples_ >= 2; }
  double quiet_since() const { return spell_.began; }
  double patience() const;
  double sample_interval() const;
  double seconds_to_next_sample() const;
  std::optional<double> usual_step_seconds() const { return usual_step_; }

 private:
  // A time without steps.
  struct Spell {
    double began = 0;
    double idle_since = began;
    double sampled_at = began;
    double longest_idle = 0;
    double thrashing_seconds = 0;
    int working_samples = 0;  // in a row
    int idle_samples = 0;
    std::set<uint64_t> stacks_waited_in;
    double seconds_left = INFINITY;
    double excused_until = 0;
    std::optional<Stall> stall;
  };

  void restart(double seconds);
  bool shows_progress(const ActivitySample& sample);
  bool holds_up_ranks_rightly(const ActivitySample& sample) const;
  void judge(const ActivitySample& sample, Activity activity);
  Pace pace() const { return {patience(), stall_after_.has_value(), usual_step_.value_or(0), longest_idle_}; }

  std::optional<double> stall_after_;
  int64_t taken_ = 0;
  double stepped_at_ = 0;
  std::optional<double> usual_step_;
  double longest_idle_ = 0;  // of the spells that ended in a step

  Spell spell_;
  double worked_at_ = -INFINITY;
  int samples_since_helpers_ = 0;
  int still_samples_ = 0;
  uint64_t stack_hash_ = 0;
  double moved_at_ = 0;
};

}  // namespace memvigil
