#pragma once

#include <optional>

#include "detect/repetition.h"
#include "detect/stall_detector.h"
#include "monitors/monitor.h"
#include "monitors/stall/activity_meter.h"
#include "monitors/stall/collective_reader.h"
#include "monitors/stall/stall_reporter.h"
#include "monitors/stall/thread_viewer.h"
#include "peers/peer_channel.h"

namespace memvigil {

// Samples a job that has stopped stepping, and answers the other processes' questions. While steps come,
// it samples nothing.
class StallMonitor : public Monitor {
 public:
  // `starter` is a queue that has the job's descriptors.
  StallMonitor(MonitorContext& context, WorkQueue& starter);

  void review() override;
  // A job that exits well is no longer stalled.
  void end_with_the_job(int exit_code);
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
  void follow_standstill(const ActivitySample& sample, const ThreadView& thread);
  void record_standstill(const ThreadView& thread, bool is_overdue);
  void leave_standstill();
  void forget_standstill(bool has_stepped);
  void collect_collectives();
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
  RepetitionFinder repetition_;
  CollectiveReader collectives_;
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
  bool is_between_tasks_ = false;
  bool may_be_starting_rank_ = false;
  std::optional<Frame> loop_;
  std::optional<uint64_t> standstill_stack_;
  double standstill_due_ = 0;
  double left_standstill_at_ = 0;
};

}  // namespace memvigil
