#include "monitors/device/device_monitor.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <mutex>

#include "alert/cures/cure.h"
#include "alert/device_words.h"
#include "base/text.h"
#include "detect/device_sharing.h"
#include "model/fit_plan.h"
#include "monitors/device/siblings.h"
#include "probe/nvml.h"
#include "track/tracker.h"

namespace memvigil {
namespace {

constexpr double kNvmlInterval = 2;

Limit pool_limit(const PoolReading& pool) { return {pool.limit, cat(pool.allocator, " memory limit")}; }

const Finding* largest_leak(const FindingStore& findings, Domain device) {
  const Finding* largest = nullptr;
  for (const Finding& leak : findings.all()) {
    if (leak.kind == Kind::kLeak && leak.domain == device && leak.active &&
        leak.leak_class != LeakClass::kFragmentation && (largest == nullptr || leak.bytes > largest->bytes))
      largest = &leak;
  }
  return largest;
}

}  // namespace

void DeviceMonitor::introduce(Domain device, const DeviceFacts& facts) {
  Device& known = devices_[device.ordinal()];
  {
    const std::lock_guard lock(sharing_mutex_);
    if (known.capacity != 0) return;
    known.facts = facts;
    known.capacity = facts.capacity;
  }
  has_devices_ = nvml_queue_.start();
}

void DeviceMonitor::ask_driver(void (*ask)(Domain), Domain device) {
  if (nvml_queue_.start()) nvml_queue_.post([ask, device] { ask(device); });
}

void DeviceMonitor::read_sharing(Domain device) {
  Device& known = devices_[device.ordinal()];
  DeviceUsage before = LockedTracker()->devices.totals(device).usage;
  before.listed_pid = known.at_last_reading.listed_pid;  // only this thread writes it
  const auto reading = read_nvml(known.facts.uuid);
  const DeviceUsage after = LockedTracker()->devices.totals(device).usage;
  // What the job took meanwhile would pass for its context, or for a neighbour's.
  if (!reading || std::abs(after.held() - before.held()) > known.capacity / 100) return;
  const DeviceUsage usage = with_sharing(before, *reading, known.capacity, getpid());
  const std::lock_guard lock(sharing_mutex_);
  known.at_last_reading = usage;
}

DeviceUsage DeviceMonitor::complete(Domain device, DeviceUsage usage) {
  if (is_unified(device)) usage.host = context_.gauges.memory().resident + context_.gauges.memory().shared;
  const std::lock_guard lock(sharing_mutex_);
  const DeviceUsage& read = devices_[device.ordinal()].at_last_reading;
  usage.context = read.context;
  usage.others = read.others;
  usage.neighbour = read.neighbour;
  return usage;
}

std::optional<int64_t> DeviceMonitor::free_ram(Domain device) const {
  const auto host = context_.gauges.budgets().find(Domain::host());
  if (!is_unified(device) || host == context_.gauges.budgets().end()) return std::nullopt;
  const auto ram = std::ranges::find(host->second, Sharers::kMachine, &Budget::sharers);
  return ram != host->second.end() ? std::optional(ram->headroom()) : std::nullopt;
}

void DeviceMonitor::publish(Domain device) {
  const DeviceTotals totals = LockedTracker()->devices.totals(device);
  const int64_t peak = LockedTracker()->devices.take_peak(device);
  const DeviceUsage usage = complete(device, totals.usage);
  const auto set_series = [&](const char* view, int64_t bytes, bool is_of_note) {
    const std::string name = cat(device.name(), '.', view);
    if (is_of_note || context_.extra_series.contains(name)) context_.extra_series[name] = bytes;
  };
  set_series("reserved", usage.held(), !totals.pool.allocator.empty() || usage.idle() > 0);
  set_series("stranded", usage.stranded, usage.stranded > 0);
  set_series("private", usage.private_pools, usage.private_pools > 0);
  set_series("unmapped", usage.unmapped, usage.unmapped > 0);
  set_series("managed", usage.managed, usage.managed > 0);
  set_series("context", usage.context.value_or(0), usage.context.has_value());
  set_series("others", usage.others.value_or(0), usage.others.has_value());

  if (capacity(device) > 0 && !context_.gpus.contains(device.name()))
    context_.gpus[device.name()] = uuid_text(devices_[device.ordinal()].facts.uuid);

  Device& known = devices_[device.ordinal()];
  if (usage.context && (!known.first_context || (context_.steps.is_training() && context_.steps.taken == 0)))
    known.first_context = usage.context;
  const int64_t grown = context_.context_growth[device] =
      std::max<int64_t>(usage.context.value_or(0) - known.first_context.value_or(0), 0);

  // A pool's limit is a share of the whole device, whatever others have taken of it.
  std::optional<Budget> tighter;
  const int64_t in_pool = totals.pool.live + totals.temporaries;
  if (totals.pool.limit > 0) tighter = {pool_limit(totals.pool), in_pool, in_pool};
  if (capacity(device) > 0) {
    Budget budget = device_budget(usage, totals.always_stranded + totals.always_private, capacity(device),
                                  free_ram(device));
    budget.own += grown;
    budget.surge = std::max(peak - usage.live, totals.temporaries);
    if (!tighter || budget.headroom() - totals.temporaries < tighter->headroom()) tighter = budget;
  }
  if (tighter) context_.gauges.set_device_budget(device, *tighter);
}

void DeviceMonitor::defer(RefusalScene scene) {
  if (scene.refusal.free)
    devices_[scene.refusal.device.ordinal()].within_reach = scene.totals.usage.held() + *scene.refusal.free;
  deferred_.add(std::move(scene), context_.now, context_.steps.taken);
}

// For a pool that ran out: what the device could give it, if that was less than its limit.
std::optional<int64_t> DeviceMonitor::room_short_of_pools_limit(const RefusalScene& scene) {
  const Domain device = scene.refusal.device;
  const DeviceUsage usage = complete(device, scene.totals.usage);
  std::optional<int64_t> room = devices_[device.ordinal()].within_reach;
  if (usage.others) room = capacity(device) - *usage.others - usage.context.value_or(0);
  return room < scene.totals.pool.limit ? room : std::nullopt;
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
  for (RefusalScene& scene : deferred_.take_overdue(context_.now, context_.steps.taken))
    report(std::move(scene));
}

void DeviceMonitor::conclude() {
  for (RefusalScene& scene : deferred_.take_overdue(INFINITY, context_.steps.taken)) report(std::move(scene));
}

// For cuDNN, PyTorch asks for the workspace of one plan after another, and catches the errors. Unlike a
// tensor, a workspace is not made by empty().
bool DeviceMonitor::is_for_workspace(const RefusalScene& scene) {
  if (!scene.refusal.follows_release && scene.refusal.retry != Retry::kByAllocator) return false;
  const Stack stack = context_.code.name(scene.trace);
  const auto passes = [&](std::string_view function) {
    return std::ranges::any_of(stack, [&](const Frame& frame) {
      return frame.language == Language::kNative && contains(frame.function, function);
    });
  };
  return passes("cudnn_convolution") && !passes("at::detail::empty_");
}

DeviceShortage DeviceMonitor::measure(const RefusalScene& scene, std::span<const Site> sites) {
  const DeviceRefusal& refusal = scene.refusal;
  const PoolReading& pool = scene.totals.pool;
  // A process that fails at its first call has had no reading.
  if (scene.totals.usage.held() == 0 && capacity(refusal.device) > 0) {
    nvml_queue_.post([this, device = refusal.device] { read_sharing(device); });
    nvml_queue_.flush(1);
  }
  DeviceShortage shortage{refusal.bytes, capacity(refusal.device), refusal.free,
                          complete(refusal.device, scene.totals.usage)};
  shortage.allocator = pool.allocator;
  // An empty segment that was not given back belongs to a pool, even if no capture was seen to make it.
  if (refusal.follows_release) {
    shortage.usage.private_pools += scene.totals.empty_segments;
    shortage.usage.reusable -= scene.totals.empty_segments;
  }
  shortage.is_for_context = refusal.bytes == 0 && !refusal.place;
  if (const auto room = refusal.place ? room_short_of_pools_limit(scene) : std::nullopt) {
    shortage.free = std::max<int64_t>(*room - shortage.usage.held(), 0);
  } else if (refusal.place && pool.limit > 0) {
    // The pool ran out, and nobody else has a part in that.
    shortage = {refusal.bytes,
                pool.limit,
                pool.limit - std::max(pool.reserved, pool.live),
                {.live = pool.live, .reusable = scene.totals.usage.reusable, .context = 0}};
  }
  if (scene.anatomy.phase == kForwardPhase || scene.anatomy.phase == kEvalPhase) {
    const LockedTracker tracker;
    const auto* followed = tracker->sites.peaks().followed(refusal.device);
    shortage.needs_more = followed != nullptr && followed->peak.steps_taken == scene.anatomy.steps_taken;
  }
  shortage.rank = context_.identity.rank;
  // Where this process has nearly all of it, no other is worth the reading.
  if (capacity(refusal.device) > 0 && judge_shortage(shortage).others >= shortage.capacity / 10)
    shortage.siblings =
        read_siblings(context_.peers, uuid_text(devices_[refusal.device.ordinal()].facts.uuid));
  shortage.grown =
      std::llround(context_.verdict(refusal.device).kept) - context_.context_growth[refusal.device];
  // A leak that fills the device in a few steps has no finding, and shows only in its sites.
  if (const Finding* leak = largest_leak(context_.findings, refusal.device)) {
    shortage.growing = leak->blame;
  } else if (shortage.grown > 0 && !sites.empty()) {
    shortage.growing = blame_of(std::ranges::max_element(sites, {}, &Site::grown_bytes)->stack);
  }
  return shortage;
}

void DeviceMonitor::explain_by_peak(Finding& finding, const RefusalScene& scene,
                                    const DeviceShortage& shortage, ShortageCause cause) {
  using enum ShortageCause;
  if (cause != kFull && cause != kHugeRequest && cause != kFragmentation) return;
  PeakReader::Refusal refusal{static_cast<int64_t>(std::min<uint64_t>(shortage.requested, int64_t{1} << 58))};
  if (shortage.free) refusal.room = shortage.usage.held() - shortage.usage.private_pools + *shortage.free;
  const Peak peak = peaks_.read_refusal(scene.anatomy, refusal);
  // One layer's output may well be a large part of the device, and logits or scores larger than all of it.
  const bool is_models =
      finding.kind == Kind::kOversized
          ? peak.refused->role == MemoryRole::kLogits || peak.refused->role == MemoryRole::kAttentionScores
          : !scene.anatomy.phase.empty();
  // Without its holes, the cache would only have failed a little later.
  const bool needs_more = peak.need && bytes_under(peak, {.batch = peak.need->batch}) > usable_room(peak);
  if (cause == kFull || (cause == kHugeRequest ? is_models : needs_more)) peaks_.explain(finding, peak);
}

bool DeviceMonitor::report(RefusalScene scene) {
  const DeviceRefusal& refusal = scene.refusal;
  const bool in_pool = refusal.place && scene.totals.pool.limit > 0 && !room_short_of_pools_limit(scene);
  const Limit limit = in_pool ? pool_limit(scene.totals.pool) : Limit{capacity(refusal.device), "capacity"};
  const bool oversized = limit.bytes > 0 && refusal.bytes > static_cast<uint64_t>(limit.bytes);
  const auto word = [&](Finding& finding) {
    if (refusal.place) context_.code.add_source(finding.blame.emplace(*refusal.place));
    const std::vector<Site> sites = context_.name_sites(std::move(scene.sites), NamingEffort::kThorough);
    const DeviceShortage shortage = measure(scene, sites);
    const ShortageVerdict verdict = judge_shortage(shortage);
    word_shortage(finding, limit, shortage, verdict, sites);
    if (const Finding* leak = largest_leak(context_.findings, refusal.device);
        leak != nullptr && verdict.cause == ShortageCause::kLeak) {
      share_cure(finding, *leak);
      finding.bytes_per_step = leak->bytes_per_step;
      finding.bytes_per_second = leak->bytes_per_second;
    }
    if (limit.bytes > 0 && !shortage.is_for_context) explain_by_peak(finding, scene, shortage, verdict.cause);
  };
  return requests_.report({oversized ? Kind::kOversized : Kind::kAllocFailed, refusal.device, refusal.bytes},
                          scene.stack_key, scene.trace, word);
}

}  // namespace memvigil
