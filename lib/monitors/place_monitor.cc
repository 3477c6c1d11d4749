#include "monitors/place_monitor.h"

#include <algorithm>
#include <memory>

#include "base/clock.h"
#include "model/places.h"
#include "probe/identity.h"
#include "runtime/process_state.h"
#include "stack/listed_places.h"
#include "track/tracker.h"

namespace memvigil {
namespace {

constexpr size_t kSitesExaminedAtOnce = 32;
// Of a core, until all large sites are known. A site that is set apart late has hidden others by then, so the
// first ones do not wait.
constexpr double kExaminingShare = 0.02;
constexpr double kFirstExaminingSeconds = 0.5;
constexpr double kMatchesPatience = 1;

PlaceMatches matches_of_run(const MonitorContext& context) {
  return {context.peers.run_directory, context.identity.run_id, context.identity.job};
}

}  // namespace

PlaceMonitor::PlaceMonitor(MonitorContext& context)
    : context_(context),
      places_(listed_places(context.settings)),
      may_name_native_code_(std::ranges::any_of(
          context.settings.ignore, [](const IgnoreRule& rule) { return !rule.name.ends_with(".py"); })) {}

void PlaceMonitor::review() {
  if (examining_seconds_ <= kFirstExaminingSeconds + kExaminingShare * context_.now) examine_sites();
  publish();
}

void PlaceMonitor::conclude() {
  examine_sites();
  publish();
}

void PlaceMonitor::examine_sites() {
  if (!may_name_native_code_) return;
  const double start = monotonic_seconds();
  auto traced = LockedTracker()->sites.take_unexamined_sites(kSitesExaminedAtOnce);
  for (const Site& site : context_.name_sites(std::move(traced), NamingEffort::kThorough)) {
    if (is_ignored(site.stack)) LockedTracker()->sites.set_apart(site.id);
  }
  examining_seconds_ += monotonic_seconds() - start;
}

void PlaceMonitor::publish() {
  // Without a launcher, there is no directory before the first run file.
  if (published_.size() == places_.size() ||
      (context_.settings.directory.empty() && !context_.peers.directory_is_ready()))
    return;
  for (const std::string& place : matched_places()) {
    if (!published_.contains(place) &&
        context_.peers.disk_queue.post([matches = matches_of_run(context_), place] { matches.add(place); }))
      published_.insert(place);
  }
}

std::vector<std::string> PlaceMonitor::closing_warnings() {
  if (places_.empty() || !is_interposed() || is_child_of_watched_process(context_.identity) ||
      context_.identity.rank.value_or(0) != 0)
    return {};
  std::vector<std::string> doubted = places_;
  for (const std::string& place : matched_places()) std::erase(doubted, place);
  const auto warnings = std::make_shared<std::vector<std::string>>();
  WorkQueue& disk = context_.peers.disk_queue;
  const bool is_asked =
      !doubted.empty() && disk.post([matches = matches_of_run(context_), doubted, warnings] {
        if (!matches.is_left_to_launcher()) *warnings = matches.warnings(doubted);
      });
  return is_asked && disk.flush(kMatchesPatience) ? *warnings : std::vector<std::string>();
}

}  // namespace memvigil
