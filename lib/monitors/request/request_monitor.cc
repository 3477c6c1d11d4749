#include "monitors/request/request_monitor.h"

#include <algorithm>
#include <utility>

#include "alert/request_words.h"
#include "base/hash.h"
#include "base/text.h"
#include "track/tracker.h"

namespace memvigil {
namespace {

constexpr size_t kMaxRequestFindings = 256;
constexpr size_t kMaxRequestStacks = 1024;

// A loader worker goes by its parent's steps.
int64_t steps_of_job(const MonitorContext& context) {
  return context.steps.taken > 0 ? context.steps.taken : context.parent_step.value_or(0);
}

bool refuses_a_length(const Frame& frame) {
  return contains(frame.function, "__throw_length_error") ||
         contains(frame.function, "_throw_bad_array_new_length");
}

}  // namespace

std::string RequestMonitor::finding_at(const Finding& fresh) const {
  for (const auto& [id, repeats] : repeats_) {
    const Finding& known = *context_.findings.find(id);
    const bool same_place = is_same_place(known.blame.value_or(Frame()), fresh.blame.value_or(Frame()));
    if (known.kind == fresh.kind && known.domain == fresh.domain && same_place) return id;
  }
  return {};
}

bool RequestMonitor::report(const Request& request, uint64_t stack_key, const Trace& trace,
                            const Wording& word) {
  const uint64_t key = mix(stack_key, request.domain.index() << 8 | static_cast<int>(request.kind));
  auto known = finding_of_stack_.find(key);
  if (known == finding_of_stack_.end()) {
    if (repeats_.size() == kMaxRequestFindings) return false;
    if (finding_of_stack_.size() == kMaxRequestStacks) finding_of_stack_.clear();
    Finding finding = context_.new_finding(request.kind, request.domain);
    finding.bytes = request.bytes;
    finding.phase = context_.steps.phase;
    context_.find_wrappers(NamingEffort::kThorough);
    finding.stack = context_.code.name(trace);
    finding.blame = blame_of(finding.stack);
    finding.id = finding_at(finding);
    const bool is_new = finding.id.empty();
    if (is_new) {
      context_.gauges.read_budgets();
      word(finding);
      finding.id = context_.findings.put(finding);
      repeats_[finding.id] = {1, steps_of_job(context_)};
    }
    known = finding_of_stack_.emplace(key, finding.id).first;
    if (is_new) return true;
  }

  Repeats& repeats = repeats_[known->second];
  ++repeats.count;
  repeats.steps_taken = steps_of_job(context_);
  if (context_.findings.find(known->second)->active) return false;
  // The job lived through it before, but this time may be the last.
  Finding finding = *context_.findings.find(known->second);
  finding.active = true;
  finding.count = repeats.count;
  finding.bytes = request.bytes;
  finding.notes.clear();
  const auto old_class = std::exchange(finding.leak_class, std::nullopt);
  finding.peak.reset();
  const std::string old_advice = std::exchange(finding.advice, "");
  word(finding);
  // A line that once failed in a search for the batch size may now fail for a leak.
  const bool is_news = finding.leak_class != old_class || (!old_class && finding.advice != old_advice);
  context_.findings.put(finding, is_news ? Publish::kAgain : Publish::kNever);
  return true;
}

void RequestMonitor::review() {
  for (auto& [id, repeats] : repeats_) {
    const Finding& known = *context_.findings.find(id);
    const bool active = known.active && steps_of_job(context_) == repeats.steps_taken;
    if (active == known.active && repeats.count == known.count) continue;
    Finding finding = known;
    finding.active = active;
    finding.count = repeats.count;
    // Callbacks hear of the first ending, and not of one after each retry.
    const bool is_first_ending = !active && !std::exchange(repeats.has_ended, true);
    context_.findings.put(finding, is_first_ending ? Publish::kOnChange : Publish::kNever);
  }
}

bool RequestMonitor::report(const HostRefusal& refusal, uint64_t stack_key, const Trace& trace) {
  if (refusal.thrown != nullptr) {
    // The job may throw that type itself, for any reason.
    const Stack stack = context_.code.name(trace);
    if (std::ranges::none_of(stack, refuses_a_length)) return false;
    return report({Kind::kOversized, refusal.domain, 0}, stack_key, trace,
                  [&](Finding& finding) { word_absurd_length(finding, refusal.thrown); });
  }
  const Request request{refusal.exceeded ? Kind::kOversized : Kind::kAllocFailed, refusal.domain,
                        refusal.bytes};
  return report(request, stack_key, trace, [&](Finding& finding) {
    if (refusal.exceeded) return word_oversized(finding, *refusal.exceeded, refusal.factors);
    word_failed(finding, context_.gauges.tightest_budget(refusal.domain));
    auto largest = LockedTracker()->sites.largest_sites(refusal.domain, 16);
    add_largest_sites(finding, context_.name_sites(std::move(largest), NamingEffort::kThorough));
    Anatomy anatomy = LockedTracker()->sites.anatomy_now(Domain::host());
    anatomy.phase = purpose_of(trace.python, anatomy.job_phase).phase;
    // A request that dwarfs all else is the fault itself.
    if (refusal.domain == Domain::host() &&
        finding.bytes < static_cast<uint64_t>(std::max<int64_t>(anatomy.live, 0)))
      peaks_.explain(finding, peaks_.read_refusal(anatomy, {static_cast<int64_t>(finding.bytes)}));
  });
}

}  // namespace memvigil
