#include "monitors/leak/object_probe.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <memory>
#include <unordered_map>

#include "base/hash.h"
#include "base/units.h"
#include "runtime/process_state.h"
#include "track/tracker.h"

namespace memvigil {

struct PythonAllocator {
  void* context;
  void* (*allocate)(void* context, size_t size);
  void* (*allocate_zeroed)(void* context, size_t count, size_t size);
  void* (*resize)(void* context, void* block, size_t size);
  void (*release)(void* context, void* block);
};

#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] void PyMem_GetAllocator(int domain, PythonAllocator* allocator);
[[gnu::weak]] void PyMem_SetAllocator(int domain, PythonAllocator* allocator);
}
#pragma GCC visibility pop

namespace {

constexpr int kObjectDomain = 2;
constexpr size_t kLargestSmallObject = 512;
constexpr size_t kMaxObjectSamples = 16384;

// Under the tracker's lock.
struct ObjectSamples {
  SiteTable sites;
  std::unordered_map<const void*, Charge> live;
};

constinit ObjectSamples* object_samples = nullptr;
constinit PythonAllocator wrapped_allocator{};
constinit bool allocator_is_wrapped = false;
constinit std::atomic<int64_t> object_interval = 0;  // 0 while nothing is sampled
constinit std::array<std::atomic<bool>, 1 << 16> object_filter{};
__thread int64_t bytes_until_object __attribute__((tls_model("initial-exec"))) = 0;
__thread uint64_t object_random __attribute__((tls_model("initial-exec"))) = 0;

std::atomic<bool>& object_filter_entry(const void* block) {
  return object_filter[(std::bit_cast<uintptr_t>(block) >> 4) % object_filter.size()];
}

void* note_object(void* block, size_t size) {
  if (size > kLargestSmallObject || (bytes_until_object -= static_cast<int64_t>(size)) > 0) return block;
  const int64_t interval = object_interval.load(std::memory_order_relaxed);
  bytes_until_object = static_cast<int64_t>(2 * next_uniform(object_random) * static_cast<double>(interval));
  if (interval == 0 || block == nullptr) return block;
  guarded([&] {
    const StackSample stack;
    const LockedTracker lock;
    if (object_samples == nullptr || object_samples->live.size() == kMaxObjectSamples) return;
    const Charge charge{object_samples->sites.find_site(stack, Domain::host(), Origin::kPythonArena),
                        interval, interval};
    if (object_samples->live.emplace(block, charge).second) object_samples->sites.add(charge);
    object_filter_entry(block).store(true, std::memory_order_relaxed);
  });
  return block;
}

void forget_object(const void* block) {
  if (!object_filter_entry(block).load(std::memory_order_relaxed) || object_interval == 0) return;
  guarded([&] {
    const LockedTracker lock;
    if (object_samples == nullptr) return;
    if (const auto sample = object_samples->live.extract(block))
      object_samples->sites.remove(sample.mapped());
  });
}

// The context stays as it was, so each pointer may be swapped while the interpreter runs.
PythonAllocator sampling_allocator() {
  return {
      wrapped_allocator.context,
      [](void* context, size_t size) { return note_object(wrapped_allocator.allocate(context, size), size); },
      [](void* context, size_t count, size_t size) {
        return note_object(wrapped_allocator.allocate_zeroed(context, count, size), count * size);
      },
      [](void* context, void* block, size_t size) {
        forget_object(block);
        return note_object(wrapped_allocator.resize(context, block, size), size);
      },
      [](void* context, void* block) {
        forget_object(block);
        wrapped_allocator.release(context, block);
      }};
}

}  // namespace

bool ObjectProbe::start(double leaked_bytes_per_second) {
  if (allocator_is_wrapped || PyMem_SetAllocator == nullptr || !python_frames_readable()) return false;
  *this = {};
  {
    const LockedTracker lock;
    object_samples = new ObjectSamples;
  }
  PyMem_GetAllocator(kObjectDomain, &wrapped_allocator);
  object_interval = std::clamp(static_cast<int64_t>(leaked_bytes_per_second / 200), 4 * kKiB, 256 * kKiB);
  PythonAllocator sampling = sampling_allocator();
  PyMem_SetAllocator(kObjectDomain, &sampling);
  allocator_is_wrapped = running_ = true;
  return true;
}

void ObjectProbe::observe(const Observation& observation) {
  if (!running_) return;
  if (!first_) first_ = observation;
  steps_ = observation.steps_taken - first_->steps_taken;
  seconds_ = observation.moment.seconds - first_->moment.seconds;
  // By then, what each step keeps only until the next is among the samples.
  const bool is_settled = !has_baseline_ && seconds_ >= 0.25 && (steps_ >= 2 || observation.steps_taken == 0);
  Observation floors;
  const LockedTracker lock;
  object_samples->sites.observe(floors);
  if (is_settled) object_samples->sites.mark_baseline();
  has_baseline_ = has_baseline_ || is_settled;
}

bool ObjectProbe::has_seen_enough() const {
  return (seconds_ >= 1 && (steps_ >= 5 || first_->steps_taken == 0)) || seconds_ >= 30;
}

std::optional<TracedSite> ObjectProbe::stop() {
  const int64_t interval = object_interval.exchange(0);
  running_ = false;
  // Whoever has wrapped the allocator since still calls ours, which then stays and only forwards.
  PythonAllocator present{};
  PyMem_GetAllocator(kObjectDomain, &present);
  if (present.release == sampling_allocator().release && python_frames_readable()) {
    PyMem_SetAllocator(kObjectDomain, &wrapped_allocator);
    allocator_is_wrapped = false;
  }
  const LockedTracker lock;
  const std::unique_ptr<ObjectSamples> samples(std::exchange(object_samples, nullptr));
  std::vector<TracedSite> sites = samples->sites.fastest_sites(1);
  if (!has_baseline_ || sites.empty() || sites[0].site.grown_bytes < 5 * interval) return std::nullopt;
  return std::move(sites[0]);
}

void forget_object_probe_after_fork() {
  object_interval = 0;
  object_samples = nullptr;
}

}  // namespace memvigil
