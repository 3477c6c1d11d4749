#include "monitors/peak/peak_monitor.h"

#include <algorithm>

#include "alert/forecast_words.h"
#include "alert/names.h"
#include "alert/peak_words.h"
#include "base/text.h"
#include "base/units.h"
#include "detect/growth/policy.h"
#include "track/tracker.h"

namespace memvigil {
namespace {

constexpr const char* kJobSeries = "host.job";

std::optional<Budget> budget_of_job(const Gauges& gauges) {
  const auto host = gauges.budgets().find(Domain::host());
  if (host == gauges.budgets().end()) return std::nullopt;
  const auto found = std::ranges::find(host->second, Sharers::kJob, &Budget::sharers);
  return found == host->second.end() ? std::nullopt : std::optional(*found);
}

}  // namespace

void PeakMonitor::review() {
  const Gauges& gauges = context_.gauges;
  if (!context_.identity.forked && (gauges.tree().size() > 1 || context_.extra_series.contains(kJobSeries)))
    context_.extra_series[kJobSeries] =
        gauges.memory().resident + gauges.memory().shared + gauges.tree().others_bytes();
  reader_.most_resident();
  end_warnings(false);
  if (context_.steps.taken == 0) {
    for (const auto& [domain, budgets] : gauges.budgets()) check_model(domain);
  }
  check_limit(false);
  for (const auto& [domain, trend] : forecasts_.peaks_being_built()) check_forecast(domain, trend);
}

// A job may build an optimizer and never train, or move its model first, so this waits for a forward pass.
void PeakMonitor::check_model(Domain domain) {
  const Finding* known = warnings_.contains(domain) ? context_.findings.find(warnings_[domain].id) : nullptr;
  if (known != nullptr && !known->is_note()) return;
  Anatomy now;
  {
    const LockedTracker tracker;
    const auto* followed = tracker->sites.peaks().followed(domain);
    if (followed == nullptr || !tracker->sites.peaks().is_training()) return;
    now = followed->now;
  }
  const auto limit = context_.gauges.smallest_limit(domain);
  const auto budget = context_.gauges.tightest_budget(domain);
  if (!limit || !budget || now.model.gradients == 0) return;
  const RoleBytes& roles = now.roles;
  const int64_t held = domain.is_device() ? budget->own : context_.gauges.memory().resident;
  const int64_t passing = roles[MemoryRole::kActivations] + roles[MemoryRole::kGradients] +
                          std::max(roles[MemoryRole::kOptimizer], now.model.optimizer_present);
  // DDP's buckets may serve as the gradients.
  const int64_t buckets = std::min(roles[MemoryRole::kCache], now.model.gradients);
  // A part of the model may be run without a graph, and only a backward pass shows that.
  const bool is_sure = static_cast<double>(roles[MemoryRole::kGradients] + buckets) >=
                           growth::kMostShare * static_cast<double>(now.model.gradients) &&
                       roles[MemoryRole::kGradients] > 0;
  if (known != nullptr && !is_sure) return;
  const int64_t needed =
      std::max<int64_t>(held - passing - buckets, 0) + now.model.gradients + now.model.optimizer;
  // With the activations it may be short for a while, and that is told when it happens.
  if (needed <= limit->bytes || held - passing > limit->bytes) return;
  Anatomy anatomy = LockedTracker()->sites.anatomy_now(domain);
  if (anatomy.phase != kBackwardPhase && anatomy.phase != kOptimizerPhase) anatomy.phase = kForwardPhase;
  const Peak peak = reader_.read(anatomy, held);
  Finding finding = context_.new_finding(Kind::kOomForecast, domain);
  finding.severity = is_sure ? Severity::kAlert : Severity::kNote;
  word_model_too_large(finding, peak, needed, *limit);
  blame_largest_part(finding, peak);
  warn(std::move(finding), true);
}

void PeakMonitor::check_forecast(Domain domain, const ForecastMonitor::Trend& trend) {
  const auto known = warnings_.find(domain);
  if (known != warnings_.end() && context_.findings.find(known->second.id)->is_active_alert()) return;
  // Nothing dies at --limit, so over_limit is soon enough.
  const auto job = budget_of_job(context_.gauges);
  if (job && job->limit == trend.limit && trend.forecast.outlook.seconds_left.likely < growth::kBriefSeconds)
    return;
  Finding finding = context_.new_finding(Kind::kOomForecast, domain);
  word_forecast(finding, trend.forecast, trend.limit);
  const Peak peak = reader_.read(domain.is_device() ? domain : Domain::host());
  const bool is_pass =
      trend.forecast.grows_here() && (peak.phase == kForwardPhase || peak.phase == kBackwardPhase);
  if (is_pass && peak.cost && largest_batch(peak) >= peak.cost->batch) return;
  // Where others grow, this process's own parts say nothing.
  if (trend.forecast.grows_here() && peak.domain == domain) {
    reader_.explain(finding, peak);
    blame_largest_part(finding, peak);
  }
  warn(std::move(finding), false);
}

void PeakMonitor::warn(Finding finding, bool is_of_model) {
  Warning& warning = warnings_[finding.domain];
  finding.id = warning.id;
  warning = {context_.findings.put(std::move(finding)), context_.steps.taken, context_.now, is_of_model};
}

void PeakMonitor::conclude() {
  end_warnings(true);
  check_limit(true);
}

// A peak is built in fits and starts, so a pause does not end its warning.
void PeakMonitor::end_warnings(bool at_exit) {
  for (auto& [domain, warning] : warnings_) {
    const Finding& known = *context_.findings.find(warning.id);
    if (forecasts_.peaks_being_built().contains(domain)) warning.grew_at = context_.now;
    const bool still_grows = !at_exit && context_.now - warning.grew_at < growth::kEnoughSeconds;
    const bool goes_on = context_.steps.taken == warning.steps_taken && (warning.is_of_model || still_grows);
    if (!known.active || goes_on) continue;
    Finding finding{.id = known.id,
                    .kind = known.kind,
                    .leak_class = known.leak_class,
                    .domain = domain,
                    .active = false,
                    .severity = known.severity,
                    .step = known.step,
                    .seconds = known.seconds,
                    .bytes = known.bytes,
                    .blame = known.blame,
                    .stack = known.stack,
                    .peak = known.peak,
                    .message = cat("the job has got past a peak of ", describe_domain(domain))};
    context_.findings.put(std::move(finding));
  }
}

// One that holds little has little to tell, and lets the others go first.
bool PeakMonitor::speaks_for_job(bool at_exit) {
  if (at_exit) return excess_->own_bytes > excess_->job_bytes / 2 || leader_.is_held() || leader_.is_asking();
  if (context_.gauges.tree().size() <= 1 && !context_.identity.rank) return true;
  const bool holds_little = !context_.steps.is_training() && excess_->own_bytes < excess_->job_bytes / 4;
  if (holds_little && context_.now - excess_->since < growth::kKernelLagSeconds) return false;
  if (!context_.peers.directory_is_ready()) context_.wants_record = true;
  return leader_.claim(context_.peers, "limit", context_.now);
}

void PeakMonitor::check_limit(bool at_exit) {
  const auto budget = budget_of_job(context_.gauges);
  if (!budget || (context_.identity.forked && context_.steps.taken == 0)) return;
  const int64_t passed =
      std::clamp(reader_.most_resident() - context_.gauges.memory().resident, int64_t{0}, budget->surge);
  if (const int64_t job = budget->used + passed;
      job > std::max(budget->limit.bytes, excess_ ? excess_->job_bytes : 0))
    excess_ = {job, budget->own + passed, excess_ ? excess_->since : context_.now};
  if (!excess_ || excess_->job_bytes <= told_job_bytes_ + (at_exit ? 0 : told_job_bytes_ / 16)) return;
  const auto is_oversized = [](const Finding& finding) {
    return finding.kind == Kind::kOversized && finding.active;
  };
  if (over_limit_id_.empty() &&
      (std::ranges::any_of(context_.findings.all(), is_oversized) || !speaks_for_job(at_exit)))
    return;

  const Finding* known = context_.findings.find(over_limit_id_);
  Finding finding =
      known != nullptr
          ? Finding{.id = known->id, .kind = known->kind, .step = known->step, .seconds = known->seconds}
          : context_.new_finding(Kind::kOverLimit, Domain::host());
  finding.bytes = told_job_bytes_ = excess_->job_bytes;
  finding.message = cat("the job has held ", format_bytes(static_cast<double>(finding.bytes)),
                        " of host memory, beyond ", describe_limit(budget->limit));
  const bool holds_most = excess_->own_bytes > excess_->job_bytes / 2;
  if (excess_->own_bytes < excess_->job_bytes - excess_->job_bytes / 20) {
    finding.notes.push_back(
        {"who", cat("this process held ", format_bytes(static_cast<double>(excess_->own_bytes)),
                    ", and the job's others the rest")});
  }
  const Peak peak = reader_.read(Domain::host(), true);
  if (holds_most) reader_.explain(finding, peak);
  blame_largest_part(finding, peak);
  over_limit_id_ = context_.findings.put(std::move(finding));
}

}  // namespace memvigil
