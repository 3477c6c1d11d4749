#include "detect/growth/escalation.h"

#include <catch2/catch.hpp>

namespace memvigil::growth {
namespace {

struct Case : Prospect, LeakFacts {};

// It has taken a tenth of the room, at one a step, and is at step 100.
Case large_growth() {
  return {{.grown = 100, .room = 900, .per_step = 1, .steps_taken = 100}, {.steps = 100}};
}

Case small_growth() {
  Case growth = large_growth();
  growth.room = 1e6;
  return growth;
}

Grounds judged(const Case& growth) { return judge_leak(growth, growth); }

void go_on(Case& growth, int steps, double gain) {
  growth.steps_taken += steps;
  growth.grown += steps * gain;
  growth.room = growth.room.value_or(0) - steps * gain;
}

TEST_CASE("growth is a note until it is large, conclusive, asked for or at exit") {
  Case growth = small_growth();
  CHECK(judged(growth) == Grounds::kFarFromLimit);
  SECTION("large") { growth = large_growth(); }
  SECTION("a graph") { growth.holding = Holding::kGraph; }
  SECTION("lost") { growth.holding = Holding::kLost; }
  SECTION("asked for") { growth.is_asked_for = true; }
  SECTION("at exit") { growth.at_exit = true; }
  CHECK(calls_for_alert(judged(growth)));
}

TEST_CASE("that no variable was found is no proof of a leak") {
  Case growth = small_growth();
  growth.holding = Holding::kNothing;
  CHECK(judged(growth) == Grounds::kFarFromLimit);
}

TEST_CASE("a bound that fits excuses growth, at exit too, until it is passed") {
  Case growth = large_growth();
  growth.at_exit = GENERATE(false, true);
  growth.bound = 500;
  Case asked_for = growth;
  asked_for.is_asked_for = true;
  CHECK(judged(asked_for) == Grounds::kBounded);
  CHECK(judged(growth) == Grounds::kBounded);
  CHECK(will_fit(growth));
  growth.bound = GENERATE(50, 2000);
  CHECK(calls_for_alert(judged(growth)));
}

TEST_CASE("a side effect of another leak gets an alert only for its own limit") {
  const bool is_large = GENERATE(false, true);
  Case growth = is_large ? large_growth() : small_growth();
  growth.is_side_effect = growth.at_exit = true;
  CHECK(calls_for_alert(judged(growth)) == is_large);
}

TEST_CASE("a planned end that comes first excuses growth until then") {
  Case growth = large_growth();
  growth.plan.last_step = 500;
  CHECK(judged(growth) == Grounds::kJobEndsFirst);
  growth.holding = Holding::kGraph;
  CHECK(judged(growth) == Grounds::kConclusive);
  CHECK(will_fit(growth));
  growth.holding = Holding::kVariable;
  SECTION("but not at exit") { growth.at_exit = true; }
  SECTION("nor if it is too far off") { growth.plan.last_step = 5000; }
  SECTION("nor once it is outrun") { growth.plan.last_step = 90; }
  CHECK(calls_for_alert(judged(growth)));
}

TEST_CASE("growth whose live bytes fit the epoch waits, until the allocator's holes take too much") {
  Case growth = large_growth();
  growth.plan.epoch_end = 1500;
  CHECK(judged(growth) == Grounds::kNearsLimit);
  growth.live_per_step = 0.9;
  CHECK(judged(growth) == Grounds::kNearsLimit);
  growth.live_per_step = 0.4;
  CHECK(judged(growth) == Grounds::kEpochEndsFirst);
  CHECK(will_fit(growth));
  go_on(growth, 310, 1);
  CHECK(judged(growth) == Grounds::kNearsLimit);
  CHECK_FALSE(will_fit(growth));
}

TEST_CASE("growth that fits its epoch waits for the end of it") {
  Case growth = large_growth();
  growth.holding = Holding::kNothing;
  growth.plan.epoch_end = 400;
  EpochMark epoch;
  epoch.add(growth.plan, true, growth.grown);
  CHECK(judged(growth) == Grounds::kEpochEndsFirst);
  go_on(growth, 300, 1);
  growth.plan = {.epoch_end = 800, .epochs_ended = 1};
  epoch.add(growth.plan, true, growth.grown);
  growth.grown_at_epoch_end = epoch.grown_at_end();
  CHECK(judged(growth) == Grounds::kEpochEndsFirst);
  SECTION("a cache is then full") {
    go_on(growth, 300, 0);
    CHECK(will_fit(growth));
  }
  SECTION("a leak goes on") {
    go_on(growth, 110, 1);
    CHECK(judged(growth) == Grounds::kOutlivesEpoch);
  }
  SECTION("a metric has had no step in which to be seen reset") {
    growth.at_exit = true;
    CHECK(calls_for_alert(judged(growth)));
    growth.holding = Holding::kUntilReset;
    CHECK_FALSE(calls_for_alert(judged(growth)));
  }
}

TEST_CASE("growth that will not last the epoch does not wait for it") {
  Case growth = large_growth();
  growth.plan.epoch_end = 2000;
  CHECK(judged(growth) == Grounds::kNearsLimit);
}

TEST_CASE("a call that runs once builds a peak, unless it takes steps") {
  Case growth = large_growth();
  growth.in_one_call = true;
  growth.at_exit = GENERATE(false, true);
  CHECK(calls_for_alert(judged(growth)));
  growth.per_step.reset();
  CHECK(judged(growth) == Grounds::kPeak);
}

}  // namespace
}  // namespace memvigil::growth
