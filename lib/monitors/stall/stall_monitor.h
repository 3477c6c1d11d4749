#pragma once

#include <optional>

#include "detect/stall_detector.h"
#include "monitors/monitor.h"
#include "monitors/stall/activity_meter.h"
#include "monitors/stall/stall_reporter.h"
#include "monitors/stall/thread_viewer.h"
#include "peers/peer_channel.h"

namespace memvigil {

// Samples a job that has stopped stepping, and answers the other processes' questions. While steps come,
// it samples nothing.
class StallMonitor : public Monitor {
 public:
  explicit StallMonitor(MonitorContext& context);

  void review() override;
  // A job that exits well is no longer stalled.
  void end_with_the_job() { reporter_.end(); }
  double poll_interval() const;
  // How long it can do without a review.
  double longest_pause() const;
  // So that a long sleep is not taken for a suspension of the process.
  void plan_pause(double seconds) { planned_pause_ = seconds; }
  bool is_busy() const { return is_armed() || is_wanted_by_peers(); }

 private:
  bool is_wanted_by_peers() const {
    return context_.now < asked_until_ || owes_answer_ || reporter_.is_blamed();
  }
  double next_sample_at() const;
  bool was_suspended();
  void follow_steps();
  void talk_to_peers();
  bool sample_is_due() const;
  void take_sample();
  void locate(const StepLocation& training_thread, const ThreadView& thread, ActivitySample& sample);
  std::shared_ptr<const StepLocation> find_training_thread() const;
  bool is_watched_without_steps() const;
  bool is_armed() const {
    return context_.steps.stepped_at || context_.steps.armed_at || is_watched_without_steps();
  }

  MonitorContext& context_;
  StallDetector detector_;
  ThreadViewer viewer_{context_};
  ActivityMeter meter_;
  PeerChannel peers_{context_.peers};
  StallReporter reporter_{context_, viewer_, meter_, peers_};

  std::optional<bool> is_topmost_;  // of the run's watched processes
  int64_t taken_ = 0;
  int64_t milestones_ = 0;
  double reviewed_at_ = 0;
  double planned_pause_ = 0;
  double cpu_at_review_ = 0;
  double progressed_at_ = 0;  // by a step or a milestone
  double sample_due_ = 0;
  double asked_until_ = 0;  // another process wants to know whether this one works
  bool ranks_working_ = false;
  bool waits_for_ranks_ = false;
  bool owes_answer_ = false;
};

}  // namespace memvigil
