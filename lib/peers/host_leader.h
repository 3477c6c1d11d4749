#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "peers/peer_context.h"

namespace memvigil {

// Settles which of a host's processes speaks for a limit that they share. The first to ask is elected,
// and keeps the role for as long as it lives.
class HostLeader {
 public:
  // Never waits for the disk: the answer may be "no" for a round, until the claim has been made.
  bool claim(const PeerContext& peers, const std::string& limit_name, double now);
  bool is_held() const { return *answer_ == Answer::kThisProcess; }
  bool is_asking() const { return *answer_ == Answer::kAsking; }
  // Whether another process held the role at an earlier claim.
  bool was_refused() const { return was_refused_; }

 private:
  enum class Answer : uint8_t { kAnother, kAsking, kThisProcess };

  std::shared_ptr<std::atomic<Answer>> answer_ = std::make_shared<std::atomic<Answer>>(Answer::kAnother);
  double asked_at_ = -1;
  bool was_refused_ = false;
  bool is_posted_ = false;  // a full queue drops the question
};

}  // namespace memvigil
