#pragma once

#include <optional>
#include <string>
#include <vector>

#include "peers/peer_context.h"
#include "record/live_folder.h"
#include "runtime/async_result.h"

namespace memvigil {

// This process's end of the live folder. All disk access is on the file queue, and no call here waits.
class PeerChannel {
 public:
  struct LocalStatus {
    double interval = 1;
    bool is_working = false;
    bool waits_for_ranks = false;
  };

  struct PeerUpdate {
    bool bell = false;
    bool ranks_working = false;
    int64_t roll = 0;  // a new one, to be answered
    bool roll_is_own = false;
    std::optional<std::string> blamed_by;
  };

  struct Answers {
    std::vector<ProcessView> views;
    bool all_were_read = false;
  };

  explicit PeerChannel(PeerContext context);

  // Call every round. While no one asks anything, it reads one file an interval.
  PeerUpdate exchange(double now, const LocalStatus& stance);

  // Joins a roll call that is fresh, or else makes one at the next exchange.
  void want_roll(double now);
  // Whether the others have had time to answer it.
  bool roll_is_ripe(double now, double interval) const;
  void answer(ProcessView view);

  void send_for_answers(const std::vector<Descendant>& descendants);
  std::optional<Answers> collect_answers() { return answers_.collect(); }
  void blame(std::vector<std::string> names, std::string waiter);

 private:
  struct Orders {
    LocalStatus stance;
    bool call_roll = false;
    bool check_blame = false;
    int64_t known_roll = 0;
  };

  PeerUpdate visit_folder(const Orders& orders);
  bool has_fresh_roll(double now) const;

  const PeerContext context_;
  const std::string name_;
  AsyncResult<PeerUpdate> visit_;
  AsyncResult<Answers> answers_;
  double visit_due_ = 0;
  bool wants_roll_ = false;
  int64_t roll_ = 0;
  bool roll_is_own_ = false;
  std::optional<double> roll_heard_at_;

  // The queue's alone.
  LiveFolder folder_;
  int visits_since_working_read_ = 0;
};

}  // namespace memvigil
