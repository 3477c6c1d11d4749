#include "verdict/leak_reporter.h"

#include <algorithm>
#include <cmath>

#include "alert/cures/cure.h"
#include "alert/forecast_words.h"
#include "alert/grounds_words.h"
#include "alert/leak_words.h"
#include "detect/growth/policy.h"

namespace memvigil {
namespace {

Finding finding_of(const Cause& cause, const Round& round) {
  Finding finding{.kind = Kind::kLeak,
                  .leak_class = cause.circumstances.cause.leak_class,
                  .domain = cause.leak.domain,
                  .severity = Severity::kNote,
                  .seconds = cause.leak.raised.seconds,
                  .phase = cause.circumstances.site.phase,
                  .blame = cause.blame,
                  .stack = cause.circumstances.site.stack};
  if (round.finding_step) finding.step = cause.leak.raised.step;
  return finding;
}

void set_figures(Finding& finding, const Leak& leak, const Evidence& evidence) {
  finding.active = leak.active;
  finding.bytes = leak.bytes;
  finding.bytes_per_step = leak.bytes_per_step;
  finding.bytes_per_second = leak.bytes_per_second;
  word_leak_figures(finding, leak, evidence.round.tightest_budget(leak.domain));
  if (finding.left.empty()) return;
  // All that grows shares the headroom, and what is allocated need not all be touched.
  if (const Approach* first = first_approach(evidence, leak.domain, leak.bytes_per_second / 8)) {
    const Outlook& outlook = first->forecast.outlook;
    const auto steps = outlook.steps_left ? std::optional(outlook.steps_left->likely) : std::nullopt;
    finding.left = describe_time_left(steps, outlook.seconds_left.likely, first->budget.limit);
    finding.left += describe_other_pace(first->forecast, leak.bytes_per_second, leak.unit);
  } else if (leak.domain.is_in_host_memory() && evidence.round.has_other_processes) {
    finding.left += ", if no other process grows";
  }
}

// The alert of a failed request is the last word on the leak that led to it.
bool adds_nothing_to_failure(const Finding& leak, const FindingStore& findings) {
  return std::ranges::any_of(findings.all(), [&](const Finding& failure) {
    return failure.kind == Kind::kAllocFailed && failure.active && failure.domain == leak.domain &&
           failure.bytes_per_second && failure.holder == leak.holder && failure.cure == leak.cure;
  });
}

}  // namespace

std::optional<size_t> LeakReporter::cause_of(const std::string& finding_id) const {
  const auto found = std::ranges::find(written_, finding_id, &Written::id);
  return found == written_.end() ? std::nullopt : std::optional<size_t>(found - written_.begin());
}

void LeakReporter::report(const Evidence& evidence, const Verdicts& verdicts,
                          std::optional<size_t> with_new_holder) {
  written_.resize(evidence.causes.size());
  for (size_t index = 0; index < written_.size(); ++index)
    report(evidence, verdicts.at(evidence.causes[index].leak.domain), index, index == with_new_holder);
}

void LeakReporter::report(const Evidence& evidence, const Verdict& verdict, size_t index,
                          bool has_new_holder) {
  const Cause& cause = evidence.causes[index];
  const Ruling& ruling = verdict.rulings.at(index);
  Leak whole = cause.leak;
  std::vector<LeakPart> parts;
  for (const auto& [other, its] : verdict.rulings) {
    if (its.part_of != index) continue;
    parts.push_back({evidence.causes[other].leak, evidence.causes[other].blame});
    add_up(whole, parts.back().leak);
  }

  Written& written = written_[index];
  const Finding* known = findings_.find(written.id);
  const bool was_alert = known != nullptr && !known->is_note();
  const growth::Grounds grounds = was_alert && ruling.is_alert ? written.grounds : ruling.grounds;
  if (known != nullptr && known->active == whole.active && !has_new_holder) {
    // A finding is a long record, so it is written again only for a change that one would notice.
    const double change = std::abs(static_cast<double>(whole.bytes) / static_cast<double>(known->bytes) - 1);
    const bool is_same = was_alert == ruling.is_alert && grounds == written.grounds &&
                         parts.size() == written.parts && !evidence.round.concludes && change < 0.05;
    if (is_same || !whole.active) return;
  }

  Finding finding = known != nullptr ? *known : finding_of(cause, evidence.round);
  finding.severity = ruling.is_alert ? Severity::kAlert : Severity::kNote;
  finding.leak_class = cause.circumstances.cause.leak_class;
  if (cause.holder) finding.holding = cause.holder->holding;
  if (cause.bound) finding.bound_bytes = std::llround(*cause.bound);
  set_figures(finding, whole, evidence);
  if (!finding.left.empty() && !evidence.round.concludes) finding.left += describe_plan(ruling.prospect);
  word_leak_cause(finding, cause.circumstances, cause.holder);
  if (cause.has_come_back) withdraw_cure(finding);
  word_leak_parts(finding, parts);
  word_grounds(finding, grounds);
  const Publish publish = adds_nothing_to_failure(finding, findings_) ? Publish::kUnprinted
                          : evidence.round.may_find_holder            ? Publish::kAfterHolder
                                                                      : Publish::kOnChange;
  written = {findings_.put(std::move(finding), publish), grounds, parts.size()};
}

// An excuse postpones, and never erases.
void LeakReporter::report_untold(const Evidence& evidence, const Verdicts& verdicts) {
  for (const auto& [domain, verdict] : verdicts) {
    const Finding* known = untold_ids_.contains(domain) ? findings_.find(untold_ids_[domain]) : nullptr;
    if (verdict.untold <= 0) {
      if (known == nullptr || !known->active) continue;
      Finding ended = *known;  // the job had only asked for a verdict, and goes on
      ended.active = false;
      findings_.put(std::move(ended));
      continue;
    }
    Finding finding{.id = known != nullptr ? known->id : "",
                    .kind = Kind::kLeak,
                    .domain = domain,
                    .severity = Severity::kNote,
                    .step = evidence.round.finding_step,
                    .seconds = evidence.round.moment.seconds,
                    .bytes = static_cast<uint64_t>(verdict.untold)};
    double most = growth::kExplainingShare * verdict.untold;
    for (const auto& [index, ruling] : verdict.rulings) {
      const Cause& cause = evidence.causes[index];
      if (cause.leak.active || cause.has_come_back || cause.still_held < most) continue;
      most = cause.still_held;
      finding.stack = cause.circumstances.site.stack;
      finding.holder = findings_.find(written_[index].id)->holder;
    }
    if (finding.stack.empty() && evidence.domains.at(domain).expected == 0 && verdict.rulings.empty())
      finding.stack = probes_.source_of(domain, most).stack;
    if (is_expected_growth({.stack = finding.stack}, settings_.ignore)) continue;
    finding.blame = blame_of(finding.stack);
    word_lasting_growth(finding);
    untold_ids_[domain] = findings_.put(std::move(finding));
  }
}

}  // namespace memvigil
