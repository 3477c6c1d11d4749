#pragma once

#include <optional>
#include <string>

#include "alert/stall_words.h"
#include "detect/stall_detector.h"
#include "monitors/monitor.h"
#include "monitors/stall/activity_meter.h"
#include "monitors/stall/thread_viewer.h"
#include "peers/peer_channel.h"

namespace memvigil {

// Gathers what the other processes are doing, and keeps this one's stall finding.
class StallReporter {
 public:
  StallReporter(MonitorContext& context, ThreadViewer& viewer, ActivityMeter& meter, PeerChannel& peers)
      : context_(context), viewer_(viewer), meter_(meter), peers_(peers) {}

  // Call every round from shortly before a stall. It is raised once the answers are in, or late.
  void prepare(const StallDetector& detector, const StepLocation& driver, double exchange_interval);
  // Ends a stall of this process's own.
  void withdraw();
  void end();

  // Another process has stalled on this one, which lasts until this one moves.
  void accept_blame(const std::string& waiter, const ProcessView& own);
  void note_position(const ThreadView& driver);
  bool is_blamed() const { return finding_ && !is_own_; }

 private:
  StallClues find_clues();
  void raise(const StallDetector& detector, const StepLocation& driver, PeerChannel::Answers answers);
  void record(Finding finding, bool is_own);

  MonitorContext& context_;
  ThreadViewer& viewer_;
  ActivityMeter& meter_;
  PeerChannel& peers_;

  std::optional<Finding> finding_;  // while it is active
  bool is_own_ = false;
  int64_t raised_ = 0;
  std::string last_id_;
  ThreadView last_driver_;  // when it was last seen to wait
  double quiet_since_ = 0;
  std::optional<double> found_at_;
  bool sent_for_answers_ = false;
  std::vector<Descendant> descendants_;
  double descendants_due_ = 0;
};

}  // namespace memvigil
