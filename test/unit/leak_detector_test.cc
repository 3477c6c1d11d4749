#include "detect/leak_detector.h"

#include <catch2/catch.hpp>
#include <cmath>
#include <map>
#include <random>
#include <utility>

#include "base/units.h"
#include "detect/growth_class.h"
#include "simulation/scoring.h"

namespace memvigil {
namespace {

constexpr double kMebi = kMiB;
using Curve = std::function<double(double)>;

// One line for each curve, as bytes by step.
class CurveJob {
 public:
  explicit CurveJob(std::vector<Curve> curves) : curves_(std::move(curves)) {}

  // Takes steps, or only lets that much time pass.
  CurveJob& run(int count, bool stepping = true) {
    for (int index = 0; index < count; ++index) {
      const auto x = static_cast<double>(++ticks_);
      steps_ += stepping ? 1 : 0;
      Observation observation{{steps_, x * step_seconds}, stepping, steps_};
      DomainLevel host{.error = std::llround(total_error(x)), .headroom = 16 * kGiB};
      for (LineId line = 0; line < curves_.size(); ++line) {
        host.floor +=
            observation.lines
                .emplace_back(LineLevel{line, Domain::host(), std::llround(curves_[line](x)), line_error})
                .floor;
      }
      observation.domains = {host};
      observation.kernel = {.resident_floor = host.floor + std::llround(unseen(x)),
                            .read = std::llround(input(x))};
      detector.observe(observation);
    }
    return *this;
  }

  std::vector<Leak> leaks() const { return detector.leaks(); }
  int64_t steps() const { return steps_; }

  LeakDetector detector;
  double step_seconds = 0.1;
  int64_t line_error = 0;
  Curve unseen = [](double) { return 0; };
  Curve total_error = [](double) { return 0; };
  Curve input = [](double) { return 0; };

 private:
  std::vector<Curve> curves_;
  int64_t ticks_ = 0;
  int64_t steps_ = 0;
};

Curve rising(double mib_per_step, double from = 0, double to = INFINITY) {
  return [=](double x) { return mib_per_step * kMebi * (std::clamp(x, from, to) - from); };
}

Curve teeth(double mib_per_step, double period) {
  return [=](double x) { return mib_per_step * kMebi * std::fmod(x, period); };
}

}  // namespace

TEST_CASE("The rates of a device's sampled lines add up to its exact total") {
  constexpr Domain kDevice = Domain::device(0);
  const double bias = GENERATE(0.8, 1.5);
  LeakDetector detector;
  for (int64_t step = 1; step <= 300; ++step) {
    Observation observation{{step, static_cast<double>(step) / 10}, true, step};
    observation.domains = {{}, {.domain = kDevice, .floor = 9 * kMiB * step, .headroom = 16 * kGiB}};
    observation.lines = {{1, kDevice, std::llround(bias * 2 * kMebi) * step, 40 * kMiB},
                         {2, kDevice, std::llround(bias * 4 * kMebi) * step, 80 * kMiB},
                         {3, kDevice, 3 * kMiB * step, 0}};
    detector.observe(observation);
  }
  std::map<LineId, double> rates;
  for (const Leak& leak : detector.leaks())
    rates[leak.line.value_or(0)] += leak.bytes_per_step.value() / kMebi;
  CHECK(rates.size() == 3);
  CHECK(rates[1] == Approx(2).epsilon(0.01));
  CHECK(rates[2] == Approx(4).epsilon(0.01));
  CHECK(rates[3] == Approx(3));
}

TEST_CASE("a steady leak is found early, at its rate") {
  const auto leaks = CurveJob({rising(0), rising(3)}).run(80).leaks();
  REQUIRE(leaks.size() == 1);
  CHECK(leaks[0].line == 1);
  CHECK(leaks[0].bytes_per_step == Approx(3 * kMebi));
  CHECK(leaks[0].bytes_per_second == Approx(30 * kMebi));
}

TEST_CASE("a leak that begins late is found as soon") {
  const auto leaks = CurveJob({rising(2, 5000)}).run(5100).leaks();
  REQUIRE(leaks.size() == 1);
  CHECK(leaks[0].bytes_per_step == Approx(2 * kMebi).epsilon(0.1));
}

TEST_CASE("a leak is found beneath a sawtooth on the same line") {
  const Curve both = [](double x) { return teeth(8, 40)(x) + rising(0.25)(x); };
  const auto leaks = CurveJob({both}).run(2500).leaks();
  REQUIRE(leaks.size() == 1);
  CHECK(leaks[0].active);
  CHECK(leaks[0].bytes_per_step == Approx(kMebi / 4).epsilon(0.1));
}

TEST_CASE("warm-up, jumps, spikes, sawtooth and moved memory are no leaks") {
  const auto curves =
      GENERATE(std::vector<Curve>{[](double x) { return -2000 * kMebi * std::expm1(-x / 10); }},
               std::vector<Curve>{rising(900, 300, 301), rising(900, 500, 501)},
               std::vector<Curve>{[](double x) { return std::fmod(x, 97) == 0 ? 4000 * kMebi : kMebi; }},
               std::vector<Curve>{teeth(4, 50)},
               std::vector<Curve>{rising(2), [](double x) { return 3000 * kMebi - rising(2)(x); }});
  CurveJob job(curves);
  job.run(1000).detector.conclude();
  CHECK(job.leaks().empty());
}

TEST_CASE("the sampling error of blocks that are replaced is no leak, and hides none") {
  // A pool of 400 MiB was sampled coarsely, and taken for 200. Its successors are sampled finely.
  const Curve old_pool = [](double x) { return 200 * kMebi - rising(1, 0, 200)(x); };
  CurveJob replaced({old_pool, rising(2, 0, 200)});
  replaced.total_error = [&](double x) { return std::sqrt(old_pool(x) * 16 * kMebi); };
  replaced.unseen = old_pool;
  replaced.run(400).detector.conclude();
  CHECK(replaced.leaks().empty());

  CurveJob leaking({[](double) { return 400 * kMebi; }, rising(2)});
  leaking.total_error = [](double) { return 80 * kMebi; };
  CHECK(leaking.run(80).leaks().size() == 1);
}

TEST_CASE("only the first of an epoch's teeth is taken for a leak") {
  const auto leaks = CurveJob({teeth(1, 400)}).run(3190).leaks();
  REQUIRE(leaks.size() == 1);
  CHECK_FALSE(leaks[0].active);
  CHECK(leaks[0].until.step < 500);
}

TEST_CASE("a minimum that is a share of the headroom waits out a first tooth, and not a leak") {
  const auto run = [](const Curve& curve) {
    CurveJob job({curve});
    job.detector = LeakDetector({.share_of_headroom = 0.05});
    return job.run(1000).leaks().size();
  };
  CHECK(run(teeth(1, 400)) == 0);
  CHECK(run(rising(1)) == 1);
}

TEST_CASE("a finding ends when growth stops or dies away, and comes back as the same one") {
  const Curve cache = [](double x) { return -3000 * kMebi * std::expm1(-x / 300); };
  CHECK_FALSE(CurveJob({cache}).run(1500).leaks().at(0).active);

  const Curve long_tail = [](double x) { return rising(8, 0, 100)(x) - 200 * kMebi * std::expm1(-x / 1500); };
  CHECK_FALSE(CurveJob({long_tail}).run(1200).leaks().at(0).active);

  CurveJob job({[](double x) { return rising(2, 0, 200)(x) + rising(2, 1000)(x); }});
  CHECK(job.run(200).leaks().at(0).active);
  CHECK_FALSE(job.run(60).leaks().at(0).active);
  REQUIRE(job.run(1100).leaks().size() == 1);
  CHECK(job.leaks()[0].active);
}

TEST_CASE("a leak is told from its own onset, whatever its line did before") {
  const std::map<std::string, Curve> pasts{
      {"nothing", rising(0)},
      {"a buffer filled", rising(2, 0, 90)},
      {"a buffer filled faster", rising(8, 0, 90)},
      {"a buffer filled slower", rising(1, 0, 90)},
      {"a buffer too small to be told", rising(0.5, 0, 90)},
      {"a buffer filled and was freed", [](double x) { return x < 120 ? rising(2, 0, 90)(x) : 0; }},
      {"warm-up", [](double x) { return -500 * kMebi * std::expm1(-x / 10); }},
      {"a jump", rising(60, 140, 141)}};
  const double sample_mib = GENERATE(0.0, 0.25);
  for (const auto& entry : pasts) {
    CAPTURE(entry.first, sample_mib);
    std::mt19937 random(1);
    std::poisson_distribution<int> samples(8);
    double leaked = 0;
    CurveJob job({[&](double x) {
      if (x > 150) leaked += kMebi * (sample_mib > 0 ? sample_mib * samples(random) : 2);
      return entry.second(x) + leaked;
    }});
    job.run(150);
    for (int step = 150; step < 330 && (job.leaks().empty() || !job.leaks()[0].active); ++step) job.run(1);
    REQUIRE(job.leaks().size() == 1);
    const Leak leak = job.leaks()[0];
    CHECK(leak.active);
    CHECK(leak.since.step == Approx(150).margin(10));
    CHECK(leak.bytes_per_step == Approx(leaked / static_cast<double>(job.steps() - 150)).epsilon(0.1));
    CHECK(leak.bytes == Approx(leaked).epsilon(0.15));
  }
}

TEST_CASE("a fast leak does not wait as long as a slow one that ended on its line") {
  CurveJob job({[](double x) { return rising(0.03, 0, 3000)(x) + rising(10, 4000)(x); }});
  CHECK_FALSE(job.run(4000).leaks().at(0).active);
  CHECK(job.run(80).leaks().at(0).active);
}

TEST_CASE("growth in bursts does not come and go with each") {
  CurveJob job(
      {[](double x) { return kMebi * (100 * std::floor(x / 500) + std::min(std::fmod(x, 500), 100.0)); }});
  int returns = 0;
  for (bool active = false; job.run(1).steps() < 10'000;) {
    const bool before = std::exchange(active, !job.leaks().empty() && job.leaks()[0].active);
    returns += active && !before ? 1 : 0;
  }
  CHECK(returns <= 3);  // in 20 bursts
  CHECK(job.leaks().at(0).active);
  CHECK(job.leaks()[0].bytes_per_step == Approx(kMebi / 5).epsilon(0.1));
}

TEST_CASE("a leak that the kernel's count shows first is given at its line's rate") {
  CurveJob job({rising(0.5)});
  job.unseen = rising(0.75);
  CHECK(job.run(80).leaks().at(0).bytes_per_step == Approx(kMebi / 2));
}

TEST_CASE("a leak spread over many lines is one leak") {
  std::vector<Curve> lines(20, rising(0.05));
  lines[7] = rising(0.1);
  const auto leaks = CurveJob(lines).run(200).leaks();
  REQUIRE(leaks.size() == 1);
  CHECK(leaks[0].line == 7);
  CHECK(leaks[0].bytes_per_step == Approx(1.05 * kMebi));
}

TEST_CASE("growth that only the kernel sees has no line, unless a known leak explains it") {
  CurveJob hidden({rising(0)});
  hidden.unseen = rising(2);
  CHECK(hidden.run(100).leaks().at(0).series == SeriesKind::kResident);
  CHECK_FALSE(hidden.leaks()[0].line);

  CurveJob doubled({rising(2)});
  doubled.unseen = rising(2);
  CHECK(doubled.run(300).leaks().size() == 1);

  // Here the kernel's count is large enough long before live bytes are.
  CurveJob slow({rising(0.3)});
  slow.unseen = rising(0.45);
  REQUIRE(slow.run(500).leaks().size() == 1);
  CHECK(slow.leaks()[0].bytes_per_step == Approx(0.3 * kMebi).epsilon(0.01));
}

TEST_CASE("the allocator's overhead on a spread leak is put on no second line") {
  CurveJob job({rising(0.3), rising(0.15), rising(0.15)});
  job.unseen = rising(1);
  double rates = 0;
  for (const Leak& leak : job.run(300).leaks()) rates += leak.bytes_per_step.value();
  CHECK(rates == Approx(0.6 * kMebi).epsilon(0.05));
}

TEST_CASE("old samples that stay do not hide a leak that the kernel sees too") {
  CurveJob job({[](double x) { return 40 * kMebi + rising(1)(x); }});
  job.line_error = 23 * kMiB;
  job.total_error = [](double) { return 30 * kMebi; };
  CHECK(job.run(100).leaks().at(0).series == SeriesKind::kLine);
}

TEST_CASE("a late reading of the kernel's count ends no leak") {
  CurveJob job({rising(0)});
  job.step_seconds = 0.005;
  job.unseen = rising(1, 0, 100);
  CHECK(job.run(150).leaks().at(0).active);
  CHECK_FALSE(job.run(100).leaks().at(0).active);
}

TEST_CASE("a small leak is reported at the end") {
  CurveJob job({rising(0.2)});
  CHECK(job.run(200).leaks().empty());
  job.detector.conclude();
  CHECK(job.leaks().size() == 1);
}

TEST_CASE("a short run's leak is reported at the end") {
  CurveJob job({rising(20)});
  job.run(12).detector.conclude();
  CHECK(job.leaks().size() == 1);
}

TEST_CASE("time windows stand in for steps, and are patient with loading") {
  CurveJob stepless({rising(2)});
  CHECK(stepless.run(80, false).leaks().at(0).bytes_per_second == Approx(20 * kMebi));
  CHECK_FALSE(stepless.leaks()[0].bytes_per_step);
  CHECK_FALSE(stepless.run(1).leaks()[0].active);

  CurveJob reading({rising(2)});
  reading.input = rising(1);
  CHECK(reading.run(400, false).leaks().empty());

  CurveJob preparing({rising(2)});
  preparing.detector.expect_steps();
  CHECK(preparing.run(1000, false).leaks().empty());
}

TEST_CASE("simulated jobs: leaks are found, and healthy ones are seldom alerted and end with no finding") {
  int found = 0;
  int passing = 0;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    const auto verdict = simulation::judge_job(simulation::Judge::kMemvigil, seed, seed % 2 == 1);
    CHECK_FALSE(verdict.active_at_end);
    found += verdict.found_in_time ? 1 : 0;
    if (seed % 2 == 1 || verdict.job.has_filling_buffer || !verdict.alerted) continue;
    ++passing;
  }
  CHECK(found >= 49);
  CHECK(passing <= 1);  // of 36
}

TEST_CASE("a peak that stays in the kernel's count adds nothing to growth that ended with it") {
  CurveJob job({rising(0)});
  job.unseen = [](double x) { return rising(1, 0, 400)(x) + (x > 400 ? 300 * kMebi : 0); };
  CHECK(job.run(600).leaks().at(0).bytes == Approx(400 * kMebi).epsilon(0.03));
}

TEST_CASE("growth is expected where the user says so, and in imports") {
  const Frame user{.file = "/src/replay.py", .line = 40, .function = "push", .user = true};
  const Site site{.stack = {{.file = "/lib/python3.11/copy.py", .line = 1}, user}};
  CHECK(is_expected_growth(site, {{"replay.py", 40}}));
  CHECK(is_expected_growth(site, {{"src/replay.py"}}));
  CHECK(is_expected_growth(site, {{"push"}}));
  CHECK_FALSE(is_expected_growth(site, {{"replay.py", 41}, {"play.py"}}));

  const Frame importing{.file = "<frozen importlib._bootstrap>"};
  CHECK(is_expected_growth({.stack = {importing, user}}, {}));
  CHECK_FALSE(is_expected_growth({.stack = {user, importing}}, {}));
}

}  // namespace memvigil
