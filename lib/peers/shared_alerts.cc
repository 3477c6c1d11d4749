#include "peers/shared_alerts.h"

#include <atomic>
#include <cmath>
#include <utility>

#include "alert/ranks.h"
#include "alert/wording.h"
#include "base/clock.h"
#include "base/text.h"
#include "peers/alert_deduplicator.h"
#include "probe/identity.h"

namespace memvigil {
namespace {

constexpr double kGatheringSeconds = 2;
// How long the disk may take to say who speaks. An alert that can wait need not give up on a busy one.
constexpr double kDiskPatience = 2;
constexpr double kLongDiskPatience = 10;

}  // namespace

struct SharedAlerts::Alert {
  Finding finding;
  std::string process;
  AlertDeduplicator deduplicator;
  double due = 0;
  double patience = 0;
  bool claim_posted = false;
  std::atomic<bool> settled = false;
  std::atomic<bool> spoken = false;

  std::string text_for(const std::set<int>& ranks) const {
    Finding shown = finding;
    if (!ranks.empty() && finding.incident.empty())
      shown.notes.push_back({"on", cat(describe_ranks(ranks), " so far; the report lists them all")});
    return describe_alert(shown, process);
  }
};

SharedAlerts::SharedAlerts(PeerContext context, std::function<void(std::string)> say)
    : context_(std::move(context)), say_(std::move(say)) {}

bool SharedAlerts::offer(const Finding& finding, const std::string& process, ProcessRole role, double now) {
  const Identity& identity = context_.identity;
  const bool worker = identity.forked || is_worker(role);
  if (identity.job.empty() && !worker && finding.incident.empty()) return false;
  const std::string likeness = finding.incident.empty() ? likeness_of(finding) : finding.incident;
  const std::string topic = cat(identity.job.empty() ? identity.run_id : identity.job, ' ', likeness, ' ',
                                ++occurrences_[likeness]);
  // The workers of a later epoch belong to the run of their parent.
  const double started = monotonic_seconds() - read_process_age(worker ? identity.ppid : identity.pid);
  const AlertDeduplicator deduplicator(PeerDirectory(context_.run_directory), topic,
                                       identity.job.empty() ? std::nullopt : identity.rank, started);
  // A worker may end at any moment, and the other kinds mean that the job may.
  const bool can_wait = !worker && (finding.kind == Kind::kLeak || finding.kind == Kind::kStall);
  const auto alert = std::shared_ptr<Alert>(new Alert{finding, process, deduplicator,
                                                      now + (can_wait ? kGatheringSeconds : 0),
                                                      can_wait ? kLongDiskPatience : kDiskPatience});
  alerts_[finding.id] = alert;
  context_.disk_queue.post([this, alert] {
    if (context_.directory_is_ready()) alert->deduplicator.join();
  });
  release_due(now);
  return true;
}

void SharedAlerts::post_claim(const std::shared_ptr<Alert>& alert) {
  if (std::exchange(alert->claim_posted, true)) return;
  context_.disk_queue.post([this, alert] {
    const auto ranks = context_.directory_is_ready() ? alert->deduplicator.claim() : std::set<int>();
    if (alert->settled.exchange(true) || !ranks) return;
    say_(alert->text_for(*ranks));
    alert->spoken = true;
  });
}

bool SharedAlerts::follow_up(const std::string& id, std::string lines) {
  const auto found = alerts_.find(id);
  if (found == alerts_.end()) return false;
  post_claim(found->second);
  if (context_.disk_queue.hangs()) {
    speak_unasked(*found->second);
    if (found->second->spoken) say_(std::move(lines));
    return true;
  }
  context_.disk_queue.post([this, alert = found->second, lines = std::move(lines)] {
    if (alert->spoken) say_(lines);
  });
  return true;
}

void SharedAlerts::release_due(double now) {
  for (const auto& [id, alert] : alerts_) {
    if (alert->settled || now < alert->due) continue;
    if (!alert->claim_posted) alert->due = now;
    post_claim(alert);
    if (std::isinf(now)) context_.disk_queue.flush(kDiskPatience);
    if (now >= alert->due + alert->patience) speak_unasked(*alert);
  }
}

void SharedAlerts::speak_unasked(Alert& alert) {
  if (alert.settled.exchange(true)) return;
  say_(alert.text_for({}));
  alert.spoken = true;
}

}  // namespace memvigil
