#include "peers/host_leader.h"

#include <unistd.h>

#include "base/hash.h"
#include "base/text.h"
#include "probe/proc.h"
#include "record/peer_directory.h"

namespace memvigil {
namespace {

constexpr double kClaimPatience = 1;  // after which it speaks, though another may too
constexpr double kAskingInterval = 0.5;

// Empty for a process that has ended.
std::string token_of_process(int64_t pid) {
  const auto stat = read_process_stat(static_cast<int>(pid));
  return stat && stat->state != 'Z' ? cat(pid, ':', stat->start_ticks) : "";
}

bool is_alive(const std::string& token) {
  const auto pid = parse_integer(token.substr(0, token.find(':')));
  return pid && token_of_process(*pid) == token;
}

bool stand_for_leader(const PeerContext& peers, const std::string& topic) {
  if (!peers.directory_is_ready()) return true;
  const std::string own = token_of_process(getpid());
  return PeerDirectory(peers.run_directory).elect(topic, own, is_alive).holder == own;
}

}  // namespace

bool HostLeader::claim(const PeerContext& peers, const std::string& limit_name, double now) {
  if (is_held()) return true;
  if (!is_asking()) {
    if (now - asked_at_ < kAskingInterval) return false;
    was_refused_ = asked_at_ >= 0;
    asked_at_ = now;
    *answer_ = Answer::kAsking;
    is_posted_ = false;
  }
  if (!is_posted_) {
    // Under srun or mpirun each task is a launch of its own.
    const Identity& own = peers.identity;
    const uint64_t key =
        hash_text(cat(own.job.empty() ? own.run_id : own.job, ' ', own.host, ' ', limit_name));
    is_posted_ = peers.disk_queue.post([answer = answer_, peers, topic = cat("leader-", hexadecimal(key))] {
      *answer = stand_for_leader(peers, topic) ? Answer::kThisProcess : Answer::kAnother;
    });
    if (is_posted_) return false;
  }
  return now - asked_at_ > kClaimPatience;
}

}  // namespace memvigil
