// Scores the leak detector, two baselines and the forecaster on seeded simulated jobs, in Markdown tables.
// Usage: scoreboard [tuning|held-out|FIRST_SEED] [--misses|--forecasts]
#include <algorithm>
#include <array>
#include <cstdio>
#include <functional>
#include <string>
#include <vector>

#include "base/text.h"
#include "base/units.h"
#include "simulation/scoring.h"

namespace {

using memvigil::cat;
using memvigil::format_bytes;
using memvigil::format_fixed;
using memvigil::simulation::ForecastVerdict;
using memvigil::simulation::Judge;
using memvigil::simulation::Verdict;

constexpr uint64_t kJobsPerHalf = 1000;
using Test = std::function<bool(const Verdict&)>;

struct Row {
  const char* name;
  Test counts;
  Test passes;
};

bool is_healthy(const Verdict& verdict) { return verdict.job.leak_rate == 0; }
bool has_no_buffer(const Verdict& verdict) { return is_healthy(verdict) && !verdict.job.has_filling_buffer; }

const std::array kRows{
    Row{"leaks that matter, found before 10% of the headroom is gone",
        [](const Verdict& v) { return leak_matters(v.job); }, &Verdict::found_in_time},
    Row{"of those found, before 2% is gone", &Verdict::found_in_time,
        [](const Verdict& v) { return v.headroom_leaked <= 0.02; }},
    Row{"of those found, the right line first", &Verdict::found_in_time, &Verdict::right_line},
    Row{"of those on one line, the first rate within 20%",
        [](const Verdict& v) { return v.rate_error.has_value(); },
        [](const Verdict& v) { return v.rate_error <= 0.2; }},
    Row{"healthy runs that end with an active finding", is_healthy, &Verdict::active_at_end},
    Row{"healthy runs with no filling buffer that get a passing alert", has_no_buffer, &Verdict::alerted},
    Row{"the same, where no sawtooth is longer than 24 steps",
        [](const Verdict& v) { return has_no_buffer(v) && v.job.longest_tooth_steps <= 24; },
        &Verdict::alerted},
};

std::string format_share(ptrdiff_t passed, ptrdiff_t counted) {
  if (counted == 0) return "-";
  return cat(format_fixed(100.0 * static_cast<double>(passed) / static_cast<double>(counted), 1), "% (",
             passed, '/', counted, ')');
}

std::string score(const Row& row, const std::vector<Verdict>& verdicts) {
  const auto counted = std::ranges::count_if(verdicts, row.counts);
  const auto passed =
      std::ranges::count_if(verdicts, [&](const Verdict& v) { return row.counts(v) && row.passes(v); });
  return format_share(passed, counted);
}

void score_forecasts(uint64_t first_seed) {
  std::vector<ForecastVerdict> leaking;
  std::vector<ForecastVerdict> healthy;
  for (uint64_t seed = first_seed; seed < first_seed + kJobsPerHalf; ++seed) {
    if (const auto verdict = memvigil::simulation::forecast_job(seed, seed % 2 == 1))
      (seed % 2 == 1 ? leaking : healthy).push_back(*verdict);
  }
  const auto print = [](const char* name, const std::vector<ForecastVerdict>& verdicts, auto passes) {
    const std::string share = format_share(std::ranges::count_if(verdicts, passes), std::ssize(verdicts));
    std::puts(cat("| ", name, " | ", share, " |").c_str());
  };
  std::puts("| | forecast |\n|---|---|");
  print("leaks warned of before they have taken a quarter of the headroom", leaking,
        &ForecastVerdict::warned_in_time);
  print("from halfway on, never off by more than 10% of the leak's life", leaking,
        [](const ForecastVerdict& v) { return v.worst_error <= 0.1; });
  print("warned of only once", leaking, [](const ForecastVerdict& v) { return v.warnings == 1; });
  print("healthy runs that get a passing forecast", healthy,
        [](const ForecastVerdict& v) { return v.warnings > 0; });
}

void print_if_missed(uint64_t seed, const Verdict& verdict) {
  const auto& job = verdict.job;
  const char* fault = nullptr;
  if (leak_matters(job) && !verdict.found_in_time) fault = "missed";
  if (has_no_buffer(verdict) && verdict.alerted) fault = "passing alert";
  if (verdict.active_at_end) fault = "active at the end";
  if (fault == nullptr) return;
  std::string text =
      cat("seed ", seed, ": ", fault, "; headroom ", format_bytes(job.headroom), ", ", job.steps,
          " steps, leak ", format_bytes(job.leak_rate), ", tooth ", format_bytes(job.highest_tooth), " over ",
          job.longest_tooth_steps, job.has_filling_buffer ? ", filling buffer" : "");
  if (const auto& leak = verdict.latest_leak) {
    text += cat("; series ", static_cast<int>(leak->series), leak->line ? cat(" on line ", *leak->line) : "",
                ", ", format_bytes(static_cast<double>(leak->bytes)), " in steps ", leak->since.step, '-',
                leak->until.step, ", raised at ", leak->raised.step);
  }
  std::puts(text.c_str());
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::string set = arguments.empty() ? "" : arguments.front();
  const uint64_t first_seed = set == "tuning" ? 0 : memvigil::parse_integer(set).value_or(kJobsPerHalf);
  const bool misses = std::ranges::count(arguments, "--misses") > 0;
  if (std::ranges::count(arguments, "--forecasts") > 0) {
    score_forecasts(first_seed);
    return 0;
  }
  std::vector<std::vector<Verdict>> columns;
  for (const Judge judge :
       {Judge::kMemvigil, Judge::kMemvigilsNotes, Judge::kThreshold, Judge::kStraightLine}) {
    auto& verdicts = columns.emplace_back();
    for (uint64_t seed = first_seed; seed < first_seed + kJobsPerHalf; ++seed) {
      verdicts.push_back(judge_job(judge, seed, seed % 2 == 1));
      if (misses) print_if_missed(seed, verdicts.back());
    }
    if (misses) break;
  }
  std::puts(
      "| | memvigil's alerts | its notes too | RSS threshold | straight line "
      "|\n|---|---|---|---|---|");
  for (const Row& row : kRows) {
    std::string line = cat("| ", row.name, " |");
    for (const auto& verdicts : columns) line += cat(' ', score(row, verdicts), " |");
    std::puts(line.c_str());
  }
}
