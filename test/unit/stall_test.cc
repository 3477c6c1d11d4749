#include <bit>
#include <catch2/catch.hpp>
#include <functional>
#include <random>

#include "alert/stall_words.h"
#include "alert/thread_words.h"
#include "base/files.h"
#include "base/text.h"
#include "detect/repetition.h"
#include "detect/stall_detector.h"
#include "detect/wait_reason.h"
#include "probe/pressure.h"

namespace memvigil {
namespace {

// Takes a hundred steps, and then samples as a monitor would. Gives the seconds until a stall, if any.
struct QuietSpell {
  explicit QuietSpell(std::optional<double> stall_after, double step_seconds = 0.1) : detector(stall_after) {
    for (int step = 1; step <= 100; ++step) detector.note_steps(step, now += step_seconds);
  }

  std::optional<double> run(double seconds, const std::function<ActivitySample(double)>& sample_at) {
    for (const double start = now; now < start + seconds;) {
      now += detector.seconds_to_next_sample();
      ActivitySample sample = sample_at(now - start);
      sample.seconds = now;
      detector.observe(sample);
      if (detector.stall()) return now - start;
    }
    return std::nullopt;
  }

  std::optional<double> run(double seconds, const ActivitySample& sample) {
    return run(seconds, [&](double) { return sample; });
  }

  StallDetector detector;
  double now = 0;
};

constexpr ActivitySample kDeadlock{.wait = Wait::kLock, .position = LoopPosition::kTrainingLoop};
constexpr double kSpellOfADay = 86'400;

Frame user_frame(int line, const char* function = "fit") { return {"job.py", line, function, "", 0, true}; }

ProcessView rank_view(int rank, Wait wait, int line) {
  return {.pid = 100 + rank,
          .rank = rank,
          .steps = 7,
          .threads = {{100 + rank, "", wait, 0, {user_frame(line)}}}};
}

std::string describe_waits(uint32_t waits) {
  const bool by_exception = std::popcount(waits) > 16;
  std::string names;
  for (size_t wait = 0; wait < kWaitNames.size(); ++wait) {
    if ((waits >> wait & 1) != (by_exception ? 1 : 0))
      names += cat(names.empty() ? "`" : ", `", kWaitNames[wait], '`');
  }
  return by_exception && !names.empty() ? "all but " + names : names;
}

std::string describe_rule(const stall_rules::Rule& rule) {
  constexpr std::array kActivities{"idle", "spinning", "working", "thrashing", "looping"};
  constexpr std::array kPositions{"outside", "uncertain", "between tasks", "outer loop", "training loop"};
  return cat("| ", describe_waits(rule.waits), " | ",
             rule.activity ? kActivities.at(static_cast<size_t>(*rule.activity)) : "", " | ",
             rule.position ? kPositions.at(static_cast<size_t>(*rule.position)) : "",
             rule.only_in_side_work ? "side work" : "", " | ", rule.patience->words, " |\n");
}

}  // namespace

TEST_CASE("the docs have the table of stall rules") {
  std::string table = "| Wait | Activity | Where | A stall after |\n|---|---|---|---|\n";
  for (const auto& rule : stall_rules::kRules) table += describe_rule(rule);
  INFO("paste this into docs/stalls.md:\n" << table);
  CHECK(contains(read_file(TEST_DIRECTORY "/../docs/stalls.md").value(), table + '\n'));
}

TEST_CASE("every stall rule decides some case, and side work never hastens an alert") {
  std::set<const stall_rules::Rule*> used;
  for (size_t cell = 0; cell < kWaitNames.size() * 25; ++cell) {
    const auto rule = [&](bool side_work) {
      return &stall_rules::rule_for(static_cast<Wait>(cell / 25), static_cast<Activity>(cell / 5 % 5),
                                    static_cast<LoopPosition>(cell % 5), side_work);
    };
    used.insert({rule(false), rule(true)});
    for (const Pace& pace : {Pace{5, true}, Pace{60}, Pace{6000, false, 600}})
      CHECK(rule(true)->patience->seconds(pace) >= rule(false)->patience->seconds(pace));
  }
  CHECK(used.size() == stall_rules::kRules.size());
}

TEST_CASE("a wait for storage has five times the patience") {
  const auto found_after = [](Wait wait, LoopPosition position, bool side_work) {
    return QuietSpell(10)
        .run(kSpellOfADay, ActivitySample{.wait = wait, .position = position, .side_work = side_work})
        .value();
  };
  CHECK(found_after(Wait::kDisk, LoopPosition::kTrainingLoop, false) == Approx(50).margin(0.3));
  CHECK(found_after(Wait::kSocket, LoopPosition::kTrainingLoop, true) == Approx(50).margin(0.3));
  CHECK(found_after(Wait::kSleep, LoopPosition::kOuterLoop, false) == Approx(50).margin(0.3));
  CHECK(found_after(Wait::kSocket, LoopPosition::kTrainingLoop, false) == Approx(10).margin(0.3));
  CHECK(found_after(Wait::kLock, LoopPosition::kTrainingLoop, true) == Approx(10).margin(0.3));
}

TEST_CASE("an idle job stalls on time, whatever ticks in the background") {
  std::mt19937 random(5);
  for (int trial = 0; trial < 200; ++trial) {
    const double stall_after = std::uniform_real_distribution(1.0, 600.0)(random);
    const int beat = std::uniform_int_distribution(4, 40)(random);
    int samples = 0;
    const auto found = QuietSpell(stall_after).run(kSpellOfADay, [&](double) {
      ActivitySample sample = kDeadlock;
      sample.helpers_computing = ++samples % beat == 0;
      return sample;
    });
    CHECK(found >= stall_after - 1e-6);
    CHECK(found <= stall_after + 0.3);
  }
}

TEST_CASE("samples that come late do not make a stall of a job whose helpers work") {
  const auto stalls = [](bool helpers_work) {
    QuietSpell spell(1);
    ActivitySample sample = kDeadlock;
    for (int samples = 0; samples < 3; ++samples) {
      sample.seconds = spell.now += 0.9;
      sample.helpers_computing = helpers_work && samples > 0;  // the first has none to compare with
      spell.detector.observe(sample);
    }
    return spell.detector.stall().has_value();
  };
  CHECK_FALSE(stalls(true));
  CHECK(stalls(false));
}

TEST_CASE("a thread waits for no one only if no other could wake it") {
  const Frame in_threading{.file = "/lib/threading.py", .line = 1, .function = "wait"};
  const ThreadView on_a_queue{1, "", Wait::kSignal, 0, {in_threading, user_frame(3)}};
  const ThreadView in_a_library{1, "", Wait::kSignal, 0, {user_frame(3)}};
  const ThreadView on_a_mutex{1, "", Wait::kLock, 2, {user_frame(3)}};
  const ThreadView idle_native{2, "", Wait::kSignal};
  const ThreadView busy_native{2, "", Wait::kRunning};
  const auto is_alone = [](std::vector<ThreadView> threads) {
    return find_awaited({.own = {.threads = std::move(threads)}}).is_alone;
  };
  CHECK(is_alone({in_a_library}));
  CHECK(is_alone({on_a_queue, idle_native}));
  CHECK_FALSE(is_alone({on_a_queue, busy_native}));
  CHECK_FALSE(is_alone({in_a_library, idle_native}));
  for (const ThreadView& holder : {idle_native, busy_native}) {
    CHECK_FALSE(is_alone({on_a_mutex, holder}));
    CHECK_FALSE(is_stranded_by_fork({.forked = true, .threads = {on_a_mutex, holder}}));
  }
  CHECK(is_stranded_by_fork({.forked = true, .threads = {on_a_mutex}}));
}

TEST_CASE("a thread at an IDE's breakpoint waits for input") {
  const Stack paused{user_frame(2, "_do_wait_suspend"), user_frame(1, "do_wait_suspend"), user_frame(8)};
  CHECK(reason_for(Wait::kSleep, paused, {}, {}) == Wait::kInput);
}

TEST_CASE("patience follows the step time, and the pauses that a job has come back from") {
  CHECK(*QuietSpell({}, 0.01).run(kSpellOfADay, kDeadlock) == Approx(60).margin(0.3));
  CHECK(*QuietSpell({}, 30).run(kSpellOfADay, kDeadlock) == Approx(300).margin(0.3));
  QuietSpell spell({}, 0.01);
  CHECK_FALSE(spell.run(50, kDeadlock));
  spell.detector.note_steps(101, spell.now);
  CHECK(spell.run(kSpellOfADay, kDeadlock) > 90);
}

TEST_CASE("a busy job has far more patience, and an evaluation all that it needs") {
  ActivitySample busy{.wait = Wait::kRunning, .position = LoopPosition::kTrainingLoop, .computing = true};
  QuietSpell spell(5);
  CHECK(*spell.run(kSpellOfADay, busy) == Approx(150).margin(0.3));
  CHECK(spell.detector.stall()->activity == Activity::kWorking);
  busy.side_work = true;
  CHECK_FALSE(QuietSpell(5).run(kSpellOfADay, busy));
}

TEST_CASE("spinning is no progress, and is told before NCCL's timeout") {
  ActivitySample spin{
      .wait = Wait::kCollective, .on_gpu = true, .computing = true, .helpers_computing = true};
  CHECK(QuietSpell(5).run(kSpellOfADay, spin) < 5.3);
  CHECK(QuietSpell({}, 50).run(kSpellOfADay, spin).value_or(600) < 600);
  const ActivitySample in_any_call{
      .wait = Wait::kRunning, .position = LoopPosition::kTrainingLoop, .on_gpu = true, .computing = true};
  QuietSpell spell({});
  CHECK(spell.run(kSpellOfADay, in_any_call).value_or(600) < 600);
  CHECK(spell.detector.stall()->activity == Activity::kSpinning);
  spin.ranks_working = true;
  CHECK_FALSE(QuietSpell(5).run(kSpellOfADay, spin));
}

TEST_CASE("a wait for the device is told within five minutes, and leaves room for steps that are queued") {
  const ActivitySample sync{.wait = Wait::kDeviceSync, .on_gpu = true, .computing = true};
  const ActivitySample behind_jax{
      .wait = Wait::kSignal, .position = LoopPosition::kTrainingLoop, .runs_ahead = true};
  for (const ActivitySample& sample : {sync, behind_jax}) {
    CHECK(*QuietSpell({}, 0.001).run(kSpellOfADay, sample) == Approx(285).margin(0.3));
    CHECK(*QuietSpell(5).run(kSpellOfADay, sample) == Approx(5).margin(0.3));
    // A stall that ends in a step is not told again.
    QuietSpell spell({}, 0.001);
    CHECK(spell.run(320, sample));
    while (spell.now < 320) spell.run(1, sample);
    spell.detector.note_steps(101, spell.now);
    CHECK_FALSE(spell.run(320, sample));
  }
}

TEST_CASE("a loop that goes round the same lines is told within ten times the patience") {
  ActivitySample sample{
      .wait = Wait::kRunning, .position = LoopPosition::kTrainingLoop, .goes_round = true, .computing = true};
  CHECK(*QuietSpell(5).run(kSpellOfADay, sample) == Approx(45).margin(0.3));
  sample.side_work = true;
  CHECK_FALSE(QuietSpell(5).run(kSpellOfADay, sample));
}

TEST_CASE("only a loop that nothing counts down goes round") {
  const LoopIndexes indexes{{"job.py", PythonLoopIndex("for batch in data:\n"
                                                       "    while more:\n"
                                                       "        a()\n"
                                                       "        b()\n"
                                                       "    for part in parts:\n"
                                                       "        c()\n"
                                                       "        d()\n"
                                                       "    step()\n")}};
  const auto loop_of = [&](std::initializer_list<int> lines) {
    RepetitionFinder finder;
    for (const int line : lines) finder.add({user_frame(line)});
    return finder.find_loop({user_frame(8)}, indexes).value_or(Frame()).line;
  };
  CHECK(loop_of({3, 4, 4, 3}) == 2);
  CHECK(loop_of({2, 2, 2}) == 2);
  CHECK(loop_of({3, 3, 3, 3}) == 0);  // one long call
  CHECK(loop_of({3, 3, 4, 4}) == 0);
  CHECK(loop_of({6, 7, 6, 7}) == 0);
  CHECK(loop_of({3, 6, 3, 6}) == 1);  // every batch is skipped
}

TEST_CASE("ranks that wait for each other do not take that for work") {
  QuietSpell spell(5);
  spell.run(100, ActivitySample{
                     .wait = Wait::kCollective, .is_rank = true, .computing = true, .ranks_working = true});
  CHECK(spell.detector.worked_at() < 11);
}

TEST_CASE("a rank that saves is waited for, but not for ever") {
  QuietSpell spell(5);
  spell.run(100, ActivitySample{.wait = Wait::kSleep, .stack_hash = 1, .side_work = true, .is_rank = true});
  CHECK(spell.detector.worked_at() == Approx(10 + 25).margin(1));
}

TEST_CASE("thrashing is a stall however busy it looks, and ends with the pressure") {
  ActivitySample sample{
      .wait = Wait::kRunning, .position = LoopPosition::kTrainingLoop, .computing = true, .thrashing = true};
  QuietSpell spell(5);
  CHECK(spell.run(kSpellOfADay, sample) < 5.3);
  CHECK(spell.detector.stall()->activity == Activity::kThrashing);
  sample.thrashing = false;
  for (int round = 0; round < 30; ++round) spell.run(1, sample);
  CHECK_FALSE(spell.detector.stall());
}

TEST_CASE("a job that has left its loop, waits for input, or was suspended has not stalled") {
  for (const Wait wait : {Wait::kLock, Wait::kSignal, Wait::kSleep, Wait::kPoll, Wait::kJoin})
    CHECK_FALSE(QuietSpell({}).run(kSpellOfADay, ActivitySample{.wait = wait}));
  for (const Wait wait : {Wait::kInput, Wait::kServing})
    CHECK_FALSE(QuietSpell({}).run(kSpellOfADay,
                                   ActivitySample{.wait = wait, .position = LoopPosition::kTrainingLoop}));
  QuietSpell spell(5);
  spell.detector.note_suspension(spell.now += 1000);
  CHECK(spell.run(kSpellOfADay, kDeadlock) >= 5);
}

TEST_CASE("a line runs only once if no loop and no callback leads to it") {
  const LoopIndexes indexes{{"job.py", PythonLoopIndex("def fit():\n"
                                                       "    model.fit(x)\n"
                                                       "fit()\n"
                                                       "study.optimize(fit)\n"
                                                       "[fit() for _ in folds]\n"
                                                       "while more:\n"
                                                       "    fit()\n")}};
  const auto from_line = [&](int line) {
    return runs_only_once({user_frame(2), user_frame(line, "<module>")}, indexes);
  };
  CHECK(from_line(3));
  for (const int line : {4, 5, 7}) CHECK_FALSE(from_line(line));
  CHECK_FALSE(runs_only_once({user_frame(2)}, indexes));  // on a thread, or in a stack that was cut short
  CHECK_FALSE(runs_only_once({user_frame(3, "<module>")}, {}));
}

TEST_CASE("a trainer may run again if any loop leads to it") {
  const LoopIndexes indexes{{"job.py", PythonLoopIndex("def fit():\n"
                                                       "    for batch in watch(data):\n"
                                                       "        evaluate()\n"
                                                       "fit()\n"
                                                       "for rate in rates: fit()\n"
                                                       "[fit() for _ in folds]\n"
                                                       "while more:\n"
                                                       "    fit()\n")}};
  const Frame elsewhere{.file = "unread.py", .line = 1};
  const auto repeats = [&](const Stack& stack) { return may_repeat(calls_to_user_line(stack), indexes); };
  CHECK_FALSE(repeats({elsewhere, user_frame(2), user_frame(4, "<module>"), elsewhere}));
  CHECK(repeats({user_frame(3), user_frame(4, "<module>")}));
  for (const int line : {5, 6, 8}) CHECK(repeats({user_frame(2), user_frame(line, "<module>")}));
  CHECK(repeats({user_frame(2), elsewhere, user_frame(4, "<module>")}));
}

TEST_CASE("a stack is placed by the loops of its source") {
  const std::string source =
      "def fit():\r\n"
      "\twhile True:\r\n"
      "\t\tjob = take()\r\n"
      "\t\tfor epoch in range(9):  # it's (a comment\r\n"
      "\t\t\tfor batch in load(\r\n"
      "'''for x in y:\r\n"
      "''', \")\"):\r\n"
      "\t\t\t\tstep()\r\n"
      "# at the margin\r\n"
      "\t\t\t\tlog()\r\n"
      "\t\t\tvalidate()\r\n"
      "\tserve()";
  const LoopIndexes indexes{{"job.py", PythonLoopIndex(source)}};
  const auto placed = [&](int line) { return find_position({user_frame(8)}, {user_frame(line)}, indexes); };
  for (const int line : {5, 7, 8, 10}) CHECK(placed(line) == LoopPosition::kTrainingLoop);
  CHECK(placed(11) == LoopPosition::kOuterLoop);
  CHECK(placed(3) == LoopPosition::kUncertain);
  CHECK(placed(12) == LoopPosition::kOutside);
  CHECK(find_position({user_frame(8)}, {user_frame(8, "other")}, indexes) == LoopPosition::kOutside);
  CHECK(find_position({user_frame(8)}, {user_frame(5)}, {}) == LoopPosition::kTrainingLoop);
  CHECK(find_position({user_frame(8)}, {user_frame(12)}, {}) == LoopPosition::kUncertain);
  for (size_t length = 0; length < source.size(); ++length)
    CHECK(PythonLoopIndex(source.substr(0, length)).loops_around(12).size() <= 3);
}

TEST_CASE("the text of a line does not make it a wait for the device") {
  const LoopIndexes indexes{
      {"job.py", PythonLoopIndex("loss.item()\nwhile not work.is_completed():\n  pass\nsvd('.item(')")}};
  const auto reason = [&](int line, WaitSetting setting) {
    return reason_for(Wait::kRunning, {user_frame(line)}, indexes, setting);
  };
  CHECK(reason(1, {.on_gpu = true}) == Wait::kRunning);
  CHECK(reason_for(Wait::kDeviceSync, {user_frame(4)}, indexes, {}) == Wait::kDeviceSync);
  CHECK(reason(3, {.is_rank = true}) == Wait::kCollective);
  CHECK(reason(4, {true, true}) == Wait::kRunning);
}

TEST_CASE("among a thousand ranks, the odd one and the silent one are named") {
  StallScene scene{.own = rank_view(0, Wait::kCollective, 20), .world_size = 1024};
  for (int rank = 1; rank < 1023; ++rank)
    scene.others.push_back(rank == 500 ? rank_view(rank, Wait::kDisk, 9)
                                       : rank_view(rank, Wait::kCollective, 20));
  Finding finding;
  word_stall({.has_stepped = true}, scene, find_awaited(scene), finding);
  REQUIRE(finding.notes.size() == 2);
  CHECK_THAT(finding.notes[0].text,
             Catch::Contains("rank 500, not in this call but waiting for a disk at job.py:9"));
  CHECK_THAT(finding.notes[1].text, Catch::Contains("rank 1023"));
  REQUIRE(finding.threads.size() == 2);
  CHECK(finding.threads[1].who == "ranks 1-499, 501-1022");
}

TEST_CASE("memory pressure is read in seconds") {
  CHECK(*parse_pressure("some avg10=0.15 avg60=0.06 avg300=0.01 total=2500000\nfull total=1\n") ==
        Approx(2.5));
  CHECK_FALSE(parse_pressure(""));
}

}  // namespace memvigil
