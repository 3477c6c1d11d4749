#include "monitors/bounds_exchange.h"

#include <cmath>

#include "base/hash.h"
#include "base/text.h"
#include "probe/identity.h"
#include "record/peer_directory.h"

namespace memvigil {
namespace {

constexpr double kExchangeInterval = 0.25;

std::string encode_bounds(const JudgedGrowth& bounds) {
  if (bounds.bounded == 0 && bounds.unbounded == 0) return {};
  return cat(std::llround(bounds.bounded), ' ', std::llround(bounds.to_come), ' ',
             std::llround(bounds.unbounded));
}

JudgedGrowth read_bounds(const PeerDirectory& directory, const std::string& topic, int own_pid) {
  JudgedGrowth sum;
  for (const std::string& key : directory.keys(topic)) {
    const int64_t pid = parse_integer(key).value_or(own_pid);
    if (pid == own_pid) continue;
    if (!process_exists(pid)) directory.retract(topic, key);
    const std::string text = directory.read(topic, key).value_or("");
    const auto words = split(text, " ");
    if (words.size() != 3) continue;
    sum.bounded += static_cast<double>(parse_integer(words[0]).value_or(0));
    sum.to_come += static_cast<double>(parse_integer(words[1]).value_or(0));
    sum.unbounded += static_cast<double>(parse_integer(words[2]).value_or(0));
  }
  return sum;
}

// Under srun or mpirun each task is a launch of its own.
std::string bounds_topic(const Identity& own) {
  return cat("bounds-", hexadecimal(hash_text(cat(own.job.empty() ? own.run_id : own.job, ' ', own.host))));
}

}  // namespace

BoundsExchange::BoundsExchange(const PeerContext& peers)
    : peers_(peers), topic_(bounds_topic(peers.identity)) {}

void BoundsExchange::tell(const JudgedGrowth& own, double now) {
  const std::string text = encode_bounds(own);
  if (now < tell_due_ || text == told_ || !peers_.directory_is_ready()) return;
  tell_due_ = now + kExchangeInterval;
  const auto publish = [this, text, key = cat(peers_.identity.pid)] {
    PeerDirectory(peers_.run_directory).publish(topic_, key, text);
  };
  if (peers_.disk_queue.post(publish)) told_ = text;
}

std::optional<JudgedGrowth> BoundsExchange::ask(double now) {
  if (auto read = reading_.collect()) others_ = read;
  const auto read = [this, pid = peers_.identity.pid] {
    return read_bounds(PeerDirectory(peers_.run_directory), topic_, pid);
  };
  if (now >= asked_at_ + kExchangeInterval && reading_.send(peers_.disk_queue, read)) asked_at_ = now;
  return others_;
}

}  // namespace memvigil
