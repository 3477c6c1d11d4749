#include "output/journal.h"

#include <algorithm>

#include "alert/log.h"
#include "alert/wording.h"
#include "base/text.h"
#include "record/fold.h"
#include "runtime/process_state.h"

namespace memvigil {
namespace {

constexpr int kAlertsPerKind = 8;

}  // namespace

Journal::Journal(const Identity& identity)
    : writer_(identity, [this](const std::string& text) { warn(text); }),
      shared_alerts_(writer_.peer_context(), [this](std::string lines) { say(std::move(lines)); }),
      exports_(record(), writer_.queue(), [this](const std::string& text) { warn(text); }) {}

const Finding* Journal::find(const std::string& id) const {
  const auto found = std::ranges::find(record().findings, id, &Finding::id);
  return found == record().findings.end() ? nullptr : &*found;
}

std::string Journal::process_text() const { return describe_process(identity(), label_); }

void Journal::raise_quietly(Finding& finding) {
  finding.id = cat(identity().host, ':', identity().pid, ':', record().findings.size() + 1);
  writer_.encoder().put_finding(finding);
  writer_.commit();
  ++revision_;
}

void Journal::raise(Finding& finding, double hold) {
  raise_quietly(finding);
  if (hold > 0) {
    held_until_[finding.id] = process_age() + hold;
  } else {
    announce(finding);
  }
}

void Journal::update(const Finding& finding) {
  const Finding* known = find(finding.id);
  if (known == nullptr || *known == finding) return;
  const bool status_changed = known->active != finding.active;
  if (status_changed) release(finding.id);
  writer_.encoder().put_finding(finding);
  if (!status_changed) return;
  writer_.commit();
  ++revision_;
  announce(finding);
}

void Journal::announce(const Finding& finding) {
  tell(finding);
  if (finding.active) actions_.act_on(finding, is_worker(record()));
}

void Journal::tell(const Finding& finding) {
  callbacks_.notify(finding, identity());
  exports_.send_alert(finding, label_);
  if (!finding.active) {
    // That a job steps on after a failed request is plain to see.
    const bool is_request = finding.kind == Kind::kOversized || finding.kind == Kind::kAllocFailed;
    if (shown_.erase(finding.id) > 0 && !is_request)
      follow_up(finding.id, describe_ending(finding, process_text()));
    return;
  }
  const bool is_first = alerts_.empty();
  const int count = ++alerts_[finding.kind];
  if (count > kAlertsPerKind) {
    if (count == kAlertsPerKind + 1)
      warn(cat("further ", name_of(finding.kind), " findings go to the report alone [", process_text(), ']'));
    return;
  }
  Finding shown = finding;
  if (is_first && settings().directory.empty())
    shown.notes.push_back({"more", cat("memvigil report ", writer_.directory())});
  shown_.insert(finding.id);
  if (!shared_alerts_.offer(shown, label_, process_age())) say(describe_alert(shown, process_text()));
}

void Journal::follow_up(const std::string& id, std::string lines) {
  if (!shared_alerts_.follow_up(id, lines)) say(std::move(lines));
}

bool Journal::release(const std::string& id) {
  if (held_until_.erase(id) == 0) return false;
  announce(*find(id));
  return true;
}

void Journal::release_due(double now) {
  for (const auto& [id, until] : std::map(held_until_)) {
    if (until <= now) release(id);
  }
  shared_alerts_.release_due(now);
  exports_.refresh_metrics(revision_);
}

void Journal::say(std::string lines) {
  log_queue_.post([lines = std::move(lines)] { write_log(lines); });
}

void Journal::warn(const std::string& text) { say(warning_line(text)); }

bool Journal::flush(double seconds) {
  // The log comes first, and again last for a warning about the file.
  const bool logged = log_queue_.flush(seconds / 2);
  const bool written = writer_.queue().flush(seconds / 2);
  return logged && log_queue_.flush(seconds / 2) && written;
}

}  // namespace memvigil
