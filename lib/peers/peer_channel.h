#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "peers/peer_context.h"
#include "record/stack_exchange.h"
#include "runtime/async_result.h"

namespace memvigil {

// This process's end of the stack exchange. All disk access is on the disk queue, and no call here waits.
class PeerChannel {
 public:
  // No process polls more seldom than this, not even an idle worker.
  static constexpr double kLongestPollInterval = 2;

  struct LocalStatus {
    double poll_interval = 1;
    bool is_working = false;
    bool waits_for_ranks = false;
  };

  struct PeerUpdate {
    bool wants_attention = false;
    bool ranks_working = false;
    int64_t request = 0;  // a new one, to be answered
    bool request_is_own = false;
    std::optional<std::string> blamed_by;
  };

  struct Answers {
    std::vector<ProcessView> views;
    bool all_were_read = false;
  };

  explicit PeerChannel(PeerContext context);

  // Call every round. While no one asks anything, it reads one file an interval.
  PeerUpdate exchange(double now, const LocalStatus& status);
  void answer(ProcessView view);

  // Joins a request that is fresh and came after `since`, or else makes one at the next exchange.
  void request_stacks(double now, double since) {
    if (request_seen_at_ < since) request_seen_at_ = -INFINITY;
    wants_request_ = !has_fresh_request(now);
  }
  bool has_fresh_request(double now) const;
  // Whether there is a fresh request that the others have had so long to answer.
  bool request_is_older_than(double seconds, double now) const;
  void fetch_answers(const std::vector<Descendant>& descendants);
  std::optional<Answers> collect_answers() { return answers_.collect(); }
  void blame(std::vector<std::string> names, std::string waiter);

 private:
  struct Poll {
    LocalStatus status;
    bool makes_request = false;
    bool awaits_answers = false;
    int64_t known_request = 0;
  };

  PeerUpdate run_poll(const Poll& poll);

  const PeerContext context_;
  const std::string name_;
  AsyncResult<PeerUpdate> poll_;
  AsyncResult<Answers> answers_;
  double poll_due_ = 0;
  bool wants_request_ = false;
  int64_t request_ = 0;
  bool request_is_own_ = false;
  double request_seen_at_ = -INFINITY;

  // The queue's alone.
  StackExchange exchange_;
  int polls_since_working_read_ = 0;
};

}  // namespace memvigil
