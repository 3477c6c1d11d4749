#include "peers/peer_channel.h"

#include <algorithm>

namespace memvigil {
namespace {

constexpr double kRollFreshness = 4;
constexpr double kBlameWindow = 10;
constexpr size_t kAnswersForAnyone = 64;
constexpr int kVisitsToStaleness = 3;

}  // namespace

PeerChannel::PeerChannel(PeerContext context)
    : context_(std::move(context)),
      name_(LiveFolder::name_for(context_.identity.host, context_.identity.pid)),
      folder_(context_.run_directory) {}

// No one writes what another has just written, so a thousand ranks write little more than two.
PeerChannel::PeerUpdate PeerChannel::visit_folder(const Orders& orders) {
  PeerUpdate news{.bell = folder_.bell_has_rung()};
  const bool has_news_to_give = news.bell && orders.stance.is_working;
  if (orders.stance.waits_for_ranks || has_news_to_give) {
    if (visits_since_working_read_ >= kVisitsToStaleness) folder_.forget_who_worked();
    visits_since_working_read_ = 0;
    news.ranks_working = folder_.someone_has_worked();
    if (has_news_to_give && !news.ranks_working) folder_.say_working();
  } else {
    visits_since_working_read_ = std::min(visits_since_working_read_ + 1, kVisitsToStaleness);
  }
  if (news.bell) {
    const int64_t roll = folder_.read_roll();
    if (roll != orders.known_roll) news.roll = roll;
  }
  if (orders.call_roll) {
    news.roll = folder_.call_roll().value_or(0);
    news.roll_is_own = true;
  }
  if (orders.call_roll || (orders.stance.waits_for_ranks && !news.bell)) folder_.ring();
  if (orders.check_blame) news.blamed_by = folder_.take_blame(name_);
  return news;
}

PeerChannel::PeerUpdate PeerChannel::exchange(double now, const LocalStatus& stance) {
  PeerUpdate news = visit_.collect().value_or(PeerUpdate());
  if (news.roll != 0) {
    roll_ = news.roll;
    roll_is_own_ = news.roll_is_own;
    roll_heard_at_ = now;
  }
  if (!context_.directory_is_ready() || visit_.is_pending() || (now < visit_due_ && !wants_roll_))
    return news;
  const Orders orders{stance, std::exchange(wants_roll_, false) && !has_fresh_roll(now),
                      roll_heard_at_ && now - *roll_heard_at_ < kBlameWindow, roll_};
  visit_due_ = now + (orders.check_blame ? std::min(stance.interval, 0.5) : stance.interval) - 0.05;
  visit_.send(context_.disk_queue, [this, orders] { return visit_folder(orders); });
  return news;
}

bool PeerChannel::has_fresh_roll(double now) const {
  return roll_heard_at_ && now - *roll_heard_at_ < kRollFreshness;
}

void PeerChannel::want_roll(double now) { wants_roll_ = !has_fresh_roll(now); }

bool PeerChannel::roll_is_ripe(double now, double interval) const {
  return has_fresh_roll(now) && now - *roll_heard_at_ >= interval + 0.3;
}

void PeerChannel::answer(ProcessView view) {
  view.roll = roll_;
  context_.disk_queue.post([this, view = std::move(view)] { folder_.answer(view); });
}

void PeerChannel::send_for_answers(const std::vector<Descendant>& descendants) {
  if (!roll_heard_at_) return;
  answers_.collect();  // one that came too late for its stall
  std::vector<std::string> family;
  for (const Descendant& child : descendants)
    family.push_back(LiveFolder::name_for(context_.identity.host, child.pid));
  answers_.send(context_.disk_queue, [this, family, roll = roll_, leads = roll_is_own_] {
    std::vector<std::string> names = folder_.list_answers();
    std::erase(names, name_);
    const bool read_all = leads || names.size() <= kAnswersForAnyone;
    return Answers{folder_.read_answers(read_all ? names : family, roll), read_all};
  });
}

void PeerChannel::blame(std::vector<std::string> names, std::string waiter) {
  context_.disk_queue.post([this, names = std::move(names), waiter = std::move(waiter)] {
    for (const std::string& name : names) folder_.blame(name, waiter);
  });
}

}  // namespace memvigil
