#include "detect/growth/escalation.h"

#include <catch2/catch.hpp>

namespace memvigil::growth {
namespace {

// It has taken a tenth of the room, at one a step, and is at step 100.
Prospect large_growth() {
  return {.grown = 100, .room = 900, .per_step = 1, .steps = 100, .steps_taken = 100};
}

Prospect small_growth() {
  Prospect growth = large_growth();
  growth.room = 1e6;
  return growth;
}

Grounds judged(const Prospect& growth) { return Escalation().judge(growth); }

void go_on(Prospect& growth, int steps, double gain) {
  growth.steps_taken += steps;
  growth.grown += steps * gain;
  growth.room = growth.room.value_or(0) - steps * gain;
}

TEST_CASE("growth is a note until it is large, conclusive, asked for or at exit") {
  Prospect growth = small_growth();
  CHECK(judged(growth) == Grounds::kFarFromLimit);
  SECTION("large") { growth = large_growth(); }
  SECTION("a graph") { growth.holding = Holding::kGraph; }
  SECTION("held by nothing") { growth.holding = Holding::kNothing; }
  SECTION("asked for") { growth.is_asked_for = true; }
  SECTION("at exit") { growth.at_exit = true; }
  CHECK(calls_for_alert(judged(growth)));
}

TEST_CASE("a bound that fits excuses growth, at exit too, until it is passed") {
  Prospect growth = large_growth();
  growth.at_exit = GENERATE(false, true);
  growth.bound = 500;
  CHECK(judged(growth) == Grounds::kBounded);
  CHECK_FALSE(Escalation().judges_forecast_due(growth));
  growth.bound = GENERATE(50, 2000);
  CHECK(calls_for_alert(judged(growth)));
}

TEST_CASE("a side effect of another leak gets an alert only for its own limit") {
  const bool is_large = GENERATE(false, true);
  Prospect growth = is_large ? large_growth() : small_growth();
  growth.is_side_effect = growth.at_exit = true;
  CHECK(calls_for_alert(judged(growth)) == is_large);
}

TEST_CASE("a planned end that comes first excuses growth until then") {
  Prospect growth = large_growth();
  growth.plan.last_step = 500;
  CHECK(judged(growth) == Grounds::kJobEndsFirst);
  growth.holding = Holding::kGraph;
  CHECK(judged(growth) == Grounds::kConclusive);
  CHECK_FALSE(Escalation().judges_forecast_due(growth));
  growth.holding = Holding::kVariable;
  SECTION("but not at exit") { growth.at_exit = true; }
  SECTION("nor if it is too far off") { growth.plan.last_step = 5000; }
  SECTION("nor once it is outrun") { growth.plan.last_step = 90; }
  CHECK(calls_for_alert(judged(growth)));
}

TEST_CASE("growth whose live bytes fit the epoch waits, until the allocator's holes take too much") {
  Prospect growth = large_growth();
  growth.plan.epoch_end = 1500;
  CHECK(judged(growth) == Grounds::kNearsLimit);
  growth.live_per_step = 0.9;
  CHECK(judged(growth) == Grounds::kNearsLimit);
  growth.live_per_step = 0.4;
  CHECK(judged(growth) == Grounds::kEpochEndsFirst);
  CHECK_FALSE(Escalation().judges_forecast_due(growth));
  go_on(growth, 310, 1);
  CHECK(judged(growth) == Grounds::kNearsLimit);
  CHECK(Escalation().judges_forecast_due(growth));
}

TEST_CASE("growth that fits its epoch waits for the end of it") {
  Prospect growth = large_growth();
  growth.holding = Holding::kNothing;
  growth.plan.epoch_end = 400;
  Escalation escalation;
  CHECK(escalation.judge(growth) == Grounds::kEpochEndsFirst);
  go_on(growth, 300, 1);
  growth.plan = {.epoch_end = 800, .epochs_ended = 1};
  CHECK(escalation.judge(growth) == Grounds::kEpochEndsFirst);
  SECTION("a cache is then full") {
    go_on(growth, 300, 0);
    CHECK_FALSE(escalation.judges_forecast_due(growth));
  }
  SECTION("a leak goes on") {
    go_on(growth, 110, 1);
    CHECK(escalation.judge(growth) == Grounds::kOutlivesEpoch);
  }
  SECTION("a metric has had no step in which to be seen reset") {
    growth.at_exit = true;
    CHECK(calls_for_alert(escalation.judge(growth)));
    growth.holding = Holding::kUntilReset;
    CHECK_FALSE(calls_for_alert(escalation.judge(growth)));
  }
}

TEST_CASE("growth that will not last the epoch does not wait for it") {
  Prospect growth = large_growth();
  growth.plan.epoch_end = 2000;
  CHECK(judged(growth) == Grounds::kNearsLimit);
}

TEST_CASE("a call that runs once builds a peak, unless it takes steps") {
  Prospect growth = large_growth();
  growth.in_one_call = true;
  growth.at_exit = GENERATE(false, true);
  CHECK(calls_for_alert(judged(growth)));
  growth.per_step.reset();
  CHECK(judged(growth) == Grounds::kPeak);
}

}  // namespace
}  // namespace memvigil::growth
