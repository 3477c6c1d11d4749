#include "monitors/device/deferred_refusals.h"

#include <cmath>
#include <mutex>

#include "track/tracker.h"

namespace memvigil {
namespace {

double patience_for(Retry retry) {
  constexpr double kForAllocator = 1.5;
  // The pools of XLA and TensorFlow wait so long for another thread to free a block.
  constexpr double kWaitInPool = 10;
  if (retry == Retry::kByCaller) return INFINITY;  // its thread tells how that ended
  return kForAllocator + (retry == Retry::kFromPool ? kWaitInPool : 0);
}

}  // namespace

RefusalScene::RefusalScene(const DeviceRefusal& refused, const StackSample& stack)
    : refusal(refused), stack_key(stack.key()) {
  constexpr size_t kSitesWeighed = 48;
  PythonTraceReader reader;
  if (!refusal.place) trace = stack.keep(reader);
  const LockedTracker tracker;
  totals = tracker->devices.totals(refusal.device);
  sites = tracker->sites.largest_sites(refusal.device, kSitesWeighed);
  anatomy = tracker->sites.anatomy_now(refusal.device);
  const std::string_view phase = purpose_of(trace.python, anatomy.job_phase).phase;
  if (!phase.empty() || !anatomy.is_making_loss()) anatomy.phase = phase;
}

void DeferredRefusals::add(RefusalScene scene, double now, int64_t steps_taken) {
  constexpr size_t kMostWaiting = 64;
  const uint64_t ticket = scene.refusal.ticket;
  const double due = now + patience_for(scene.refusal.retry);
  const std::lock_guard lock(mutex_);
  if (waiting_.size() < kMostWaiting) waiting_.emplace(ticket, Deferred{std::move(scene), due, steps_taken});
}

std::optional<RefusalScene> DeferredRefusals::take(uint64_t ticket) {
  const std::lock_guard lock(mutex_);
  auto entry = waiting_.extract(ticket);
  return entry ? std::optional(std::move(entry.mapped().scene)) : std::nullopt;
}

void DeferredRefusals::drop_superseded(const DeviceRefusal& verdict) {
  const std::lock_guard lock(mutex_);
  std::erase_if(waiting_, [&](const auto& entry) {
    const DeviceRefusal& waiting = entry.second.scene.refusal;
    return waiting.ticket == verdict.ticket || (verdict.place && waiting.device == verdict.device);
  });
}

std::vector<RefusalScene> DeferredRefusals::take_overdue(double now, int64_t steps_taken) {
  std::vector<RefusalScene> overdue;
  const std::lock_guard lock(mutex_);
  for (auto entry = waiting_.begin(); entry != waiting_.end();) {
    Deferred& deferred = entry->second;
    // A step's end is the only sign of a retry that no hook sees.
    const bool went_on =
        steps_taken > deferred.steps_taken && deferred.scene.refusal.retry != Retry::kByAllocator;
    const bool is_due = deferred.due < now;
    if (is_due && !went_on) overdue.push_back(std::move(deferred.scene));
    entry = is_due || went_on ? waiting_.erase(entry) : std::next(entry);
  }
  return overdue;
}

}  // namespace memvigil
