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

  // Whether it is time to ask the others, so that their stacks are there when patience runs out.
  static bool is_near(const StallDetector& detector);
  struct Setting {
    const StepLocation& training_thread;
    double poll_interval = 0;
    bool is_between_tasks = false;
    bool awaits_collectives = false;
    std::optional<Frame> loop;
  };
  // Call every round from then on. Once the answers are in, or late, the stall is raised or excused.
  void prepare(StallDetector& detector, const Setting& setting);
  // Ends a stall of this process's own.
  void withdraw();
  void end();

  // Another process has stalled on this one, which lasts until this one moves.
  void accept_blame(const std::string& waiter, const ProcessView& own);
  void note_position(const ThreadView& training_thread);
  bool is_blamed() const { return finding_ && !is_own_; }

 private:
  StallClues find_clues();
  bool excuse(StallDetector& detector, const Setting& setting, const StallScene& scene) const;
  void raise(StallDetector& detector, const Setting& setting, PeerChannel::Answers answers);
  void blame(const StallScene& scene, const Awaited& awaited);
  void record(Finding finding, bool is_own);

  MonitorContext& context_;
  ThreadViewer& viewer_;
  ActivityMeter& meter_;
  PeerChannel& peers_;

  std::optional<Finding> finding_;  // while it is active
  bool is_own_ = false;
  int64_t raised_ = 0;
  std::string last_id_;
  ThreadView last_wait_;  // when it was last seen to wait
  double quiet_since_ = 0;
  double excused_at_ = 0;
  std::optional<double> found_at_;
  bool has_fetched_ = false;
  bool is_left_to_others_ = false;
  std::vector<Descendant> descendants_;
  double descendants_due_ = 0;
};

}  // namespace memvigil
