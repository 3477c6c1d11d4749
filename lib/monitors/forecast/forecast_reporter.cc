#include "monitors/forecast/forecast_reporter.h"

#include <algorithm>
#include <cmath>

#include "alert/forecast_words.h"
#include "base/text.h"
#include "base/units.h"
#include "track/tracker.h"

namespace memvigil {
namespace {

constexpr int kMostReminders = 2;
constexpr double kReminderFactor = 3;  // by which the headroom has shrunk since the last alert

}  // namespace

void ForecastReporter::warn(Domain domain, const Forecast& forecast, const Limit& limit) {
  Warning& warning = warnings_[domain];
  const Finding* known = context_.findings.find(warning.finding_id);
  const auto headroom = static_cast<double>(forecast.outlook.headroom_bytes);
  const bool is_new = known == nullptr || !known->active;
  const bool draws_near =
      warning.reminders < kMostReminders && headroom * kReminderFactor < warning.announced_headroom;
  if (!is_new && !draws_near) {
    // A finding is a long record, so it is written again only for a change that one would notice.
    const double change =
        std::abs(forecast.outlook.seconds_left.likely - known->outlook->seconds_left.likely);
    if (change <= forecast.outlook.seconds_left.likely / 50 || context_.now - warning.written_at < 0.1)
      return;
  }

  Finding finding = known != nullptr ? *known : context_.new_finding(Kind::kOomForecast, domain);
  finding.active = true;
  word_forecast(finding, forecast, limit);
  warning.limit = limit;
  warning.written_at = context_.now;
  if (is_new || draws_near) {
    add_cause(finding, forecast);
    warning.announced_headroom = headroom;
    warning.reminders += is_new ? 0 : 1;
  }
  warning.finding_id =
      context_.findings.put(finding, is_new || draws_near ? Publish::kAgain : Publish::kOnChange);
}

void ForecastReporter::withdraw(Domain domain) {
  const Warning& warning = warnings_[domain];
  const Finding* known = context_.findings.find(warning.finding_id);
  if (known == nullptr || !known->active) return;
  Finding finding = *known;
  finding.active = false;
  word_forecast_ended(finding, warning.limit);
  context_.findings.put(finding);
}

// A leak that is already known, else the site that has grown most if it explains enough.
void ForecastReporter::add_cause(Finding& finding, const Forecast& forecast) {
  finding.notes.clear();
  finding.stack.clear();
  if (forecast.own_share < 0.75) {
    if (const auto grower = context_.gauges.tree().largest_grower()) {
      finding.notes.push_back(
          {"who", cat("the job's ", context_.gauges.tree().size(), " processes share this limit; pid ",
                      grower->pid, " has gained ", format_bytes(static_cast<double>(grower->bytes)))});
    }
  }
  const auto counts = [&](Domain domain) {
    return domain == finding.domain || (finding.domain == Domain::host() && !domain.is_device());
  };
  const double enough =
      forecast.grows_here() ? forecast.grown * std::min(forecast.own_share, 1.0) / 8 : INFINITY;
  double most = enough;
  for (const Finding& leak : context_.findings.all()) {
    if (leak.kind != Kind::kLeak || !leak.active || !counts(leak.domain) ||
        static_cast<double>(leak.bytes) < most)
      continue;
    most = static_cast<double>(leak.bytes);
    finding.stack = leak.stack;
    finding.holder = leak.holder;
  }
  if (finding.stack.empty()) {
    const auto weight = [&](const TracedSite& traced) {
      return counts(traced.site.domain) ? traced.site.grown_bytes : 0;
    };
    auto sites = LockedTracker()->sites.leading_sites(4);
    const auto leader = std::ranges::max_element(sites, {}, weight);
    if (leader != sites.end() && static_cast<double>(weight(*leader)) >= enough)
      finding.stack = context_.namer.name(leader->trace);
  }
  finding.blame = blame_of(finding.stack);
  finding.advice =
      context_.settings.checkpoint_and_stop || !forecast.bytes_per_step
          ? ""
          : "save a checkpoint before then; --checkpoint-and-stop does so in Trainer and Lightning";
}

}  // namespace memvigil
