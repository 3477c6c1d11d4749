#include "verdict/cause_finder.h"

#include <algorithm>

#include "detect/growth/policy.h"

namespace memvigil {
namespace {

// Once training has begun, growth by the clock is within one step or an evaluation.
bool is_within_step(const Leak& leak, const Evidence& evidence) {
  return (evidence.round.finding_step || evidence.round.is_worker) && !leak.bytes_per_step &&
         !evidence.is_asked_for && leak.until.seconds - leak.since.seconds < growth::kSetUpSeconds;
}

size_t add_cause(const Leak& leak, const LeakCircumstances& circumstances, Evidence& evidence) {
  Cause cause{.leak = leak,
              .circumstances = circumstances,
              .blame = blame_of(circumstances.site.stack),
              .found = {evidence.round.steps_taken, evidence.round.moment.seconds}};
  const GrowthCause& why = circumstances.cause;
  for (size_t index = 0; index < evidence.causes.size(); ++index) {
    const Cause& other = evidence.causes[index];
    if (other.leak.domain == leak.domain && other.blame && cause.blame &&
        is_same_place(*other.blame, *cause.blame) &&
        (other.circumstances.cause.leak_class == why.leak_class || (other.leak.active && leak.line)))
      return index;
  }
  if (why.leak_class == LeakClass::kLateTouch || (leak.domain.counts_items() && why.bytes > 0))
    cause.bound = cause.grown() + why.bytes;
  evidence.causes.push_back(std::move(cause));
  return evidence.causes.size() - 1;
}

}  // namespace

void CauseFinder::observe(Evidence& evidence) {
  const Round& round = evidence.round;
  for (const Observation& observation : round.observations) {
    if (!observation.at_step && (round.is_build_tool || round.is_finalizing)) continue;
    if (round.is_training) detector_.expect_steps();
    detector_.observe(observation);
    lines_ = observation.lines;
    for (const DomainLevel& level : observation.domains) evidence.domains.try_emplace(level.domain);
  }
  if (round.concludes) detector_.conclude();
  for (auto& [domain, facts] : evidence.domains) {
    facts.within_step = facts.ignored = facts.expected = 0;
    facts.quick_growth = detector_.quick_growth(domain);
    facts.lasting_growth = round.concludes ? detector_.lasting_growth(domain) : 0;
  }
}

void CauseFinder::update(Evidence& evidence) {
  observe(evidence);
  std::map<size_t, Leak> sums;
  for (const Leak& leak : detector_.leaks()) {
    if (const auto known = expected_.find({leak.number, leak.since.seconds}); known != expected_.end()) {
      known->second.bytes = static_cast<double>(leak.bytes);
      if (leak.active && known->second.is_listed)
        evidence.domains[leak.domain].ignored += known->second.bytes;
    } else if (const auto index = cause_of(leak, evidence)) {
      if (const auto [sum, is_first] = sums.try_emplace(*index, leak); !is_first) add_up(sum->second, leak);
    }
  }
  for (const auto& [key, expected] : expected_) evidence.domains[expected.domain].expected += expected.bytes;
  for (const auto& [index, sum] : sums) follow(evidence.causes[index], sum, evidence.round);
}

// None while it is within a step, or is being explained.
std::optional<size_t> CauseFinder::cause_of(const Leak& leak, Evidence& evidence) {
  if (const auto known = cause_of_leak_.find(leak.number); known != cause_of_leak_.end())
    return known->second;
  const bool concludes = evidence.round.concludes;
  if (is_within_step(leak, evidence) && !(concludes && leak.active)) {
    if (leak.active) evidence.domains[leak.domain].within_step += static_cast<double>(leak.bytes);
    return std::nullopt;
  }
  auto circumstances = probes_.evidence_of(leak, concludes);
  if (!circumstances) return std::nullopt;
  if (const Site& site = circumstances->site; is_expected_growth(site, settings_.ignore)) {
    expected_[{leak.number, leak.since.seconds}] = {leak.domain, static_cast<double>(leak.bytes),
                                                    !is_expected_growth(site, {})};
    return std::nullopt;
  }
  // A last evaluation has had no time to be seen to end.
  if (is_within_step(leak, evidence) && !circumstances->site.phase.empty()) circumstances->in_one_call = true;
  return cause_of_leak_[leak.number] = add_cause(leak, *circumstances, evidence);
}

void CauseFinder::follow(Cause& cause, const Leak& sum, const Round& round) const {
  if (round.is_failing && !sum.active) return;  // a job that dies stops growing too
  // What is lost stays lost while the job does something else.
  if (!sum.active && cause.holder && cause.holder->holding == Holding::kLost) return;
  if (!cause.leak.active) cause.epoch = {};
  cause.leak = sum;
  cause.epoch.add(round.plan, sum.bytes_per_step.has_value(), cause.grown());
  const auto line =
      std::ranges::find_if(lines_, [&](const LineLevel& level) { return level.line == sum.line; });
  const bool is_held =
      line != lines_.end() && static_cast<double>(line->floor) >= growth::kMostShare * cause.grown();
  cause.has_come_back = !sum.active && (cause.has_come_back || !is_held);
  const bool counts = line != lines_.end() && (is_held || cause.has_come_back);
  cause.still_held = counts ? std::min(cause.grown(), static_cast<double>(line->floor)) : 0;
}

}  // namespace memvigil
