#include "peers/alert_deduplicator.h"

#include <climits>
#include <cmath>
#include <utility>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"

namespace memvigil {
namespace {

// One rank may speak before another has even started.
constexpr int64_t kStartSpreadMilliseconds = 30'000;

// What a rank publishes: the last term that it took part in, and when.
struct RankMark {
  int64_t term = 0;
  int64_t time = 0;
};

std::optional<RankMark> parse_mark(const std::string& text) {
  const auto words = split(text, " ");
  if (words.size() != 2) return std::nullopt;
  const RankMark mark{parse_integer(words[0]).value_or(-1), parse_integer(words[1]).value_or(0)};
  return mark.term >= 0 && mark.term < INT_MAX ? std::optional(mark) : std::nullopt;
}

}  // namespace

AlertDeduplicator::AlertDeduplicator(PeerDirectory directory, const std::string& subject,
                                     std::optional<int> rank, double started)
    : directory_(std::move(directory)),
      topic_(cat("alert-", hexadecimal(hash_text(subject)))),
      rank_(rank),
      started_(started) {}

void AlertDeduplicator::publish_mark() const {
  if (rank_ && joined_at_) directory_.publish(topic_, cat(*rank_), cat(term_, ' ', *joined_at_));
}

void AlertDeduplicator::join() {
  const double age = monotonic_seconds() - started_;
  joined_at_ = directory_.milliseconds_now();
  if (!joined_at_) return;
  run_began_at_ = *joined_at_ - std::llround(age * 1000);
  const auto last = parse_mark(rank_ ? directory_.read(topic_, cat(*rank_)).value_or("") : "");
  if (last) term_ = last->term + (last->time < run_began_at_ ? 1 : 0);
  publish_mark();
}

std::optional<std::set<int>> AlertDeduplicator::claim() {
  std::set<int> ranks;
  if (rank_) ranks.insert(*rank_);
  if (!joined_at_) join();
  if (!joined_at_) return ranks;
  const auto is_of_this_run = [&](const std::string& time) {
    return parse_integer(time) >= run_began_at_ - (rank_ ? kStartSpreadMilliseconds : 0);
  };
  const auto election = directory_.elect(topic_, cat(*joined_at_), is_of_this_run, term_);
  if (std::exchange(term_, election.term) != election.term) publish_mark();
  if (!election.won) return std::nullopt;
  for (const auto& [key, text] : directory_.collect(topic_, directory_.keys(topic_))) {
    const auto rank = parse_integer(key);
    const auto mark = parse_mark(text);
    if (rank >= 0 && rank <= INT_MAX && mark && mark->time >= run_began_at_)
      ranks.insert(static_cast<int>(*rank));
  }
  return ranks;
}

}  // namespace memvigil
