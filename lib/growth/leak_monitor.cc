#include "growth/leak_monitor.h"

#include <algorithm>
#include <cmath>

#include "alert/leak_words.h"

namespace memvigil {
namespace {

void add_up(Leak& sum, const Leak& part) {
  if (part.active != sum.active) {
    if (part.active) sum = part;
    return;
  }
  sum.bytes += part.bytes;
  sum.bytes_per_second += part.bytes_per_second;
  if (sum.bytes_per_step) *sum.bytes_per_step += part.bytes_per_step.value_or(0);
}

}  // namespace

LeakMonitor::LeakMonitor(GrowthContext& context, const ForecastMonitor& forecasts)
    : context_(context), forecasts_(forecasts), detector_(context.settings.leak_min) {}

void LeakMonitor::review() {
  const Round& round = context_.round;
  for (const Observation& observation : round.observations) {
    if (!observation.at_step && (round.is_build_tool || round.is_finalizing)) continue;
    if (round.is_training) detector_.expect_steps();
    detector_.observe(observation);
  }
  if (round.concludes) detector_.conclude();
  publish(round.concludes);
}

void LeakMonitor::set_figures(Finding& finding, const Leak& leak) const {
  finding.active = leak.active;
  finding.bytes = leak.bytes;
  finding.bytes_per_step = leak.bytes_per_step;
  finding.bytes_per_second = leak.bytes_per_second;
  word_leak_figures(finding, leak, context_.round.tightest_budget(leak.domain));
  // All that grows shares the headroom, and what is allocated need not all be touched.
  if (finding.left.empty()) return;
  if (auto left = forecasts_.describe_time_left(leak.domain, leak.bytes_per_second / 8)) {
    finding.left = std::move(*left);
  } else if (!leak.domain.is_device() && context_.round.has_other_processes) {
    finding.left += ", if no other process grows";
  }
}

// Leaks that are blamed on one place are one finding, however many stacks lead there.
void LeakMonitor::publish(bool exact) {
  std::map<std::string, Leak> sums;
  for (const Leak& leak : detector_.leaks()) {
    auto known = finding_of_leak_.find(leak.number);
    if (known == finding_of_leak_.end()) {
      auto evidence = context_.probes.evidence_of(leak, exact);
      if (!evidence) continue;
      evidence->has_steps = leak.bytes_per_step.has_value();
      known = finding_of_leak_.emplace(leak.number, open_finding(leak, *evidence)).first;
    }
    if (known->second.empty()) continue;
    if (const auto [sum, is_first] = sums.try_emplace(known->second, leak); !is_first)
      add_up(sum->second, leak);
  }
  for (const auto& [id, sum] : sums) refresh(id, sum, exact);
}

std::string LeakMonitor::open_finding(const Leak& leak, const LeakCircumstances& evidence) {
  if (is_expected_growth(evidence.site, context_.settings.ignore)) return {};
  Finding finding{.kind = Kind::kLeak, .domain = leak.domain, .seconds = leak.raised.seconds};
  if (context_.round.finding_step) finding.step = leak.raised.step;
  finding.leak_class = evidence.cause.leak_class;
  finding.phase = evidence.site.phase;
  finding.stack = evidence.site.stack;
  finding.blame = blame_of(finding.stack);
  for (const Finding& other : context_.findings.all()) {
    if (other.kind == Kind::kLeak && other.domain == finding.domain && other.blame && finding.blame &&
        is_same_place(*other.blame, *finding.blame) &&
        (other.leak_class == finding.leak_class || (other.active && leak.line))) {
      return other.id;
    }
  }
  word_leak_cause(finding, evidence);
  // A leak may have come and gone among the observations of one round.
  Leak as_raised = leak;
  as_raised.active = true;
  set_figures(finding, as_raised);
  return context_.findings.put(finding,
                               context_.round.may_find_holder ? Publish::kAfterHolder : Publish::kOnChange);
}

void LeakMonitor::refresh(const std::string& id, const Leak& leak, bool exact) {
  const Finding& known = *context_.findings.find(id);
  // A finding is a long record, so it is written again only for a change that one would notice.
  const double change = std::abs(static_cast<double>(leak.bytes) / static_cast<double>(known.bytes) - 1);
  if (known.active == leak.active && (!known.active || (!exact && change < 0.05))) return;
  Finding finding = known;
  set_figures(finding, leak);
  context_.findings.put(finding);
}

bool LeakMonitor::set_holder(const std::string& id, const std::string& holder, const char* advice,
                             std::optional<LeakClass> leak_class) {
  constexpr size_t kLongestText = 1000;
  const Finding* known = context_.findings.find(id);
  if (known == nullptr || known->kind != Kind::kLeak) return false;
  Finding finding = *known;
  finding.holder = holder.substr(0, kLongestText);
  if (leak_class && leak_class != finding.leak_class) {
    finding.leak_class = leak_class;
    word_leak_cause(finding, {.has_steps = true});
  }
  if (advice != nullptr) finding.advice = std::string_view(advice).substr(0, kLongestText);
  context_.findings.put(finding);
  return true;
}

}  // namespace memvigil
