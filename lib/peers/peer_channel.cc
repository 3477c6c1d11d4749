#include "peers/peer_channel.h"

#include <algorithm>

namespace memvigil {
namespace {

constexpr double kRequestFreshness = 6;  // lasts from when a stall comes into sight until it is raised
constexpr double kRoundJitter = 0.05;
constexpr size_t kAnswersForAnyone = 64;  // of more, only the process that asked reads them all
constexpr int kPollsToStaleness = 3;

}  // namespace

PeerChannel::PeerChannel(PeerContext context)
    : context_(std::move(context)),
      name_(StackExchange::name_for(context_.identity.host, context_.identity.pid)),
      exchange_(context_.run_directory) {}

// No one writes what another has just written, so a thousand ranks write little more than two.
PeerChannel::PeerUpdate PeerChannel::run_poll(const Poll& poll) {
  PeerUpdate update{.wants_attention = exchange_.attention().was_raised()};
  const bool tells_of_work = update.wants_attention && poll.status.is_working;
  if (poll.status.waits_for_ranks || tells_of_work) {
    if (std::exchange(polls_since_working_read_, 0) >= kPollsToStaleness) exchange_.working().forget();
    update.ranks_working = exchange_.working().was_raised();
    if (tells_of_work && !update.ranks_working) exchange_.working().raise();
  } else {
    polls_since_working_read_ = std::min(polls_since_working_read_ + 1, kPollsToStaleness);
  }
  // An asker keeps the flag moving, for a process that has only just begun to listen.
  const bool asks = poll.makes_request || poll.awaits_answers || poll.status.waits_for_ranks;
  if (!update.wants_attention && !asks) return update;

  if (poll.makes_request) {
    update.request = exchange_.request_stacks().value_or(0);
    update.request_is_own = true;
  } else if (update.wants_attention) {
    if (const int64_t latest = exchange_.latest_request(); latest != poll.known_request)
      update.request = latest;
  }
  if (poll.makes_request || !update.wants_attention) exchange_.attention().raise();
  if (poll.known_request != 0) update.blamed_by = exchange_.take_blame(name_);
  return update;
}

PeerChannel::PeerUpdate PeerChannel::exchange(double now, const LocalStatus& status) {
  PeerUpdate update = poll_.collect().value_or(PeerUpdate());
  if (update.request != 0) {
    request_ = update.request;
    request_is_own_ = update.request_is_own;
    request_seen_at_ = now;
  }
  if (!context_.directory_is_ready() || poll_.is_pending() || (now < poll_due_ && !wants_request_))
    return update;
  const Poll poll{.status = status,
                  .makes_request = std::exchange(wants_request_, false) && !has_fresh_request(now),
                  .awaits_answers = request_is_own_ && now - request_seen_at_ < kLongestPollInterval,
                  .known_request = request_};
  poll_due_ = now + status.poll_interval - kRoundJitter;
  poll_.send(context_.disk_queue, [this, poll] { return run_poll(poll); });
  return update;
}

bool PeerChannel::has_fresh_request(double now) const { return now - request_seen_at_ < kRequestFreshness; }

bool PeerChannel::request_is_older_than(double seconds, double now) const {
  return has_fresh_request(now) && now - request_seen_at_ >= seconds;
}

void PeerChannel::answer(ProcessView view) {
  context_.disk_queue.post(
      [this, request = request_, view = std::move(view)] { exchange_.answer(request, view); });
}

void PeerChannel::fetch_answers(const std::vector<Descendant>& descendants) {
  if (request_ == 0) return;
  answers_.collect();  // one that came too late for its stall
  std::vector<std::string> family;
  for (const Descendant& child : descendants)
    family.push_back(StackExchange::name_for(context_.identity.host, child.pid));
  answers_.send(context_.disk_queue, [this, family, request = request_, is_own = request_is_own_] {
    std::vector<std::string> names = exchange_.list_answers();
    std::erase(names, name_);
    const bool read_all = is_own || names.size() <= kAnswersForAnyone;
    return Answers{exchange_.read_answers(read_all ? names : family, request), read_all};
  });
}

void PeerChannel::blame(std::vector<std::string> names, std::string waiter) {
  context_.disk_queue.post([this, names = std::move(names), waiter = std::move(waiter)] {
    for (const std::string& name : names) exchange_.blame(name, waiter);
    exchange_.attention().raise();
  });
}

}  // namespace memvigil
