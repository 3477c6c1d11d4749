#include "monitors/device/device_monitor.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <mutex>

#include "alert/device_words.h"
#include "base/text.h"
#include "probe/nvml.h"
#include "track/tracker.h"

namespace memvigil {
namespace {

constexpr double kNvmlInterval = 2;
constexpr double kRetryPatience = 1.5;

Limit pool_limit(const PoolReading& pool) { return {pool.limit, cat(pool.allocator, " memory limit")}; }

// A confirmed leak if there is one. A leak that fills the device in a few steps shows only in its sites.
void find_growth(const MonitorContext& context, Domain device, std::span<const Site> sites,
                 DeviceShortage& shortage) {
  constexpr int64_t kStepsToTell = 8;
  uint64_t most = 0;
  for (const Finding& leak : context.findings.all()) {
    if (leak.kind != Kind::kLeak || leak.domain != device || !leak.active) continue;
    if (leak.leak_class == LeakClass::kFragmentation) continue;
    shortage.grown += static_cast<int64_t>(leak.bytes);
    if (leak.bytes > most) shortage.growing = leak.blame;
    most = std::max(most, leak.bytes);
  }
  if (most > 0 || sites.empty() || context.steps.taken < kStepsToTell) return;
  for (const Site& site : sites) shortage.grown += site.grown_bytes;
  shortage.growing = blame_of(std::ranges::max_element(sites, {}, &Site::grown_bytes)->stack);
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
  anatomy.phase = purpose_of(trace.python, anatomy.job_phase).phase;
}

void DeviceMonitor::introduce(Domain device, int64_t capacity, const DeviceUuid& uuid) {
  Device& known = devices_[device.ordinal()];
  {
    const std::lock_guard lock(sharing_mutex_);
    if (known.capacity != 0) return;
    known.uuid = uuid;
    known.capacity = capacity;
  }
  has_devices_ = nvml_queue_.start();
}

void DeviceMonitor::read_sharing(Domain device) {
  const DeviceTotals totals = LockedTracker()->devices.totals(device);
  const int64_t held = totals.live + totals.idle;
  const auto reading = read_nvml(devices_[device.ordinal()].uuid);
  const DeviceTotals after = LockedTracker()->devices.totals(device);
  // What the job took meanwhile would pass for overhead, or for a neighbour's.
  if (!reading || std::abs(after.live + after.idle - held) > reading->total_bytes / 100) return;
  const DeviceShare share = find_own_share(*reading, getpid(), held);
  // The driver sets a part aside, which NVML counts as used and CUDA leaves out of the capacity.
  const int64_t taken = std::min(capacity(device), reading->total_bytes) - reading->free_bytes;
  const std::lock_guard lock(sharing_mutex_);
  sharing_[device] = {share, std::max<int64_t>(taken - held - share.overhead.value_or(0), 0)};
}

std::optional<DeviceMonitor::Sharing> DeviceMonitor::sharing_of(Domain device) {
  const std::lock_guard lock(sharing_mutex_);
  const auto found = sharing_.find(device);
  return found != sharing_.end() ? std::optional(found->second) : std::nullopt;
}

void DeviceMonitor::publish(Domain device) {
  const DeviceTotals totals = LockedTracker()->devices.totals(device);
  const std::optional<Sharing> sharing = sharing_of(device);
  const auto set_series = [&](const char* view, int64_t bytes) {
    context_.extra_series[cat(device.name(), '.', view)] = bytes;
  };
  if (!totals.pool.allocator.empty()) set_series("reserved", totals.live + totals.idle);
  devices_[device.ordinal()].had_managed |= totals.managed > 0;
  if (devices_[device.ordinal()].had_managed) set_series("managed", totals.managed);
  if (sharing) set_series("others", sharing->others);

  // Idle cache is room for the job, so it is not counted as used.
  if (totals.pool.limit > 0) {
    context_.gauges.set_device_budget(device, {pool_limit(totals.pool), totals.pool.live, totals.pool.live});
  } else if (capacity(device) > 0) {
    const int64_t besides = sharing ? sharing->others + sharing->share.overhead.value_or(0) : 0;
    context_.gauges.set_device_budget(device,
                                      {{capacity(device), "capacity"}, totals.live + besides, totals.live});
  }
}

void DeviceMonitor::review() {
  const bool nvml_is_due = has_devices_ && context_.now >= nvml_due_ && nvml_queue_.is_idle();
  if (nvml_is_due) nvml_due_ = context_.now + kNvmlInterval;
  const std::vector<Domain> domains = LockedTracker()->sites.domains();
  for (const Domain domain : domains) {
    if (!domain.is_device()) continue;
    publish(domain);
    if (nvml_is_due && capacity(domain) > 0) nvml_queue_.post([this, domain] { read_sharing(domain); });
  }
  report_deferred(context_.now);
}

void DeviceMonitor::conclude() { report_deferred(INFINITY); }

// PyTorch asks for the largest workspace that a convolution could use, catches the error, and asks for less.
bool DeviceMonitor::may_be_a_trial(const RefusalScene& scene) {
  const auto is_convolution = [](const Frame& frame) {
    return frame.language == Language::kNative && contains(frame.function, "convolution");
  };
  return scene.totals.pool.allocator == "PyTorch" &&
         std::ranges::any_of(context_.namer.name(scene.trace), is_convolution);
}

void DeviceMonitor::defer(RefusalScene scene) {
  const Domain device = scene.refusal.device;
  // One that waits already was not cancelled, and keeps its place.
  if (devices_[device.ordinal()].awaits_retry.exchange(true) && deferred_.contains(device)) return;
  deferred_.insert_or_assign(device, std::pair(context_.now + kRetryPatience, std::move(scene)));
}

void DeviceMonitor::report_deferred(double until) {
  for (auto entry = deferred_.begin(); entry != deferred_.end();) {
    if (entry->second.first > until) {
      ++entry;
      continue;
    }
    auto due = deferred_.extract(entry++);
    if (devices_[due.key().ordinal()].awaits_retry) report(std::move(due.mapped().second));
  }
}

DeviceShortage DeviceMonitor::measure(const RefusalScene& scene, std::span<const Site> sites) {
  const auto& [device, bytes, free, idle_in_pools, place] = scene.refusal;
  const PoolReading& pool = scene.totals.pool;
  DeviceShortage shortage{bytes, capacity(device), free, scene.totals.live,
                          scene.totals.idle + idle_in_pools};
  shortage.allocator = pool.allocator;
  if (place && pool.limit > 0) {
    // The pool ran out, and nobody else has a part in that.
    shortage = {bytes, pool.limit, pool.limit - std::max(pool.reserved, pool.live), pool.live,
                scene.totals.idle};
    shortage.overhead = 0;
  } else if (const auto sharing = sharing_of(device)) {
    shortage.overhead = sharing->share.overhead;
    shortage.neighbour = sharing->share.neighbour;
  }
  find_growth(context_, device, sites, shortage);
  return shortage;
}

bool DeviceMonitor::report(RefusalScene scene) {
  const DeviceRefusal& refusal = scene.refusal;
  cancel_pending_failure(refusal.device);
  const bool in_pool = refusal.place && scene.totals.pool.limit > 0;
  const Limit limit = in_pool ? pool_limit(scene.totals.pool) : Limit{capacity(refusal.device), "capacity"};
  const bool oversized = limit.bytes > 0 && refusal.bytes > static_cast<uint64_t>(limit.bytes);
  const auto word = [&](Finding& finding) {
    if (refusal.place) context_.namer.annotator().add_source(finding.blame.emplace(*refusal.place));
    const std::vector<Site> sites = context_.name_sites(std::move(scene.sites), NamingEffort::kThorough);
    const DeviceShortage shortage = measure(scene, sites);
    const ShortageVerdict verdict = judge_shortage(shortage);
    word_shortage(finding, limit, shortage, verdict, sites);
    // One layer's output may well be a large part of the device.
    const bool is_models =
        verdict.cause == ShortageCause::kHugeRequest && !oversized && !scene.anatomy.phase.empty();
    if (limit.bytes > 0 && (verdict.cause == ShortageCause::kFull || is_models))
      peaks_.explain_refusal(finding, scene.anatomy);
  };
  return requests_.report({oversized ? Kind::kOversized : Kind::kAllocFailed, refusal.device, refusal.bytes},
                          scene.stack_key, scene.trace, word);
}

}  // namespace memvigil
