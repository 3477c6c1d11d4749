#include "peers/host_leader.h"

#include <unistd.h>

#include <cerrno>

#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "probe/proc.h"

namespace memvigil {
namespace {

// Empty for a process that has ended.
std::string token_of_process(int pid) {
  const auto stat = read_process_stat(pid);
  return stat && stat->state != 'Z' ? cat(pid, ':', stat->start_ticks) : "";
}

// A dead speaker's link stays, and its successor makes the next one: so no two can both succeed it.
bool take_first_free_link(const std::string& stem) {
  const std::string own = token_of_process(getpid());
  for (int generation = 0;; ++generation) {
    const std::string path = cat(stem, generation);
    // Where no link can be made, all speak rather than none.
    if (symlink(own.c_str(), path.c_str()) == 0 || errno != EEXIST) return true;
    const std::string holder = read_link(path);
    if (holder == own) return true;
    const auto pid = parse_integer(holder.substr(0, holder.find(':')));
    if (pid && token_of_process(static_cast<int>(*pid)) == holder) return false;
  }
}

}  // namespace

bool HostLeader::claim(const PeerContext& peers, const std::string& limit_name, double now) {
  constexpr double kClaimPatience = 1;
  constexpr double kAskingInterval = 0.5;
  if (is_held()) return true;
  if (is_asking()) return now - asked_at_ > kClaimPatience;
  if (now - asked_at_ < kAskingInterval) return false;
  asked_at_ = now;
  *answer_ = Answer::kAsking;
  const Identity& identity = peers.identity;
  const uint64_t key = hash_text(cat(identity.run_id, ' ', identity.host, ' ', limit_name));
  peers.disk_queue.post(
      [answer = answer_, stem = cat(peers.run_directory, "/.speaker-", hexadecimal(key), '-')] {
        *answer = take_first_free_link(stem) ? Answer::kThisProcess : Answer::kAnother;
      });
  return false;
}

}  // namespace memvigil
