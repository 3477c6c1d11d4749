#include "intake/object_sampling.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <utility>

#include "base/fork_reset.h"
#include "base/hash.h"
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
[[gnu::weak]] int PyGILState_Check();
}
#pragma GCC visibility pop

namespace {

constexpr int kObjectDomain = 2;
constexpr size_t kLargestSmallObject = 512;
constexpr size_t kLargestPooledObject = size_t{1} << 40;
constexpr size_t kMaxObjectSamples = 16384;
constexpr int64_t kBytesBetweenUnwrappings = 256 << 10;

constinit ObjectSamples* object_samples = nullptr;
constinit PythonAllocator wrapped_allocator{};
constinit std::atomic<bool> allocator_is_wrapped = false;
constinit std::atomic<bool> allocator_is_changing = false;  // a second thread would block within Python
constinit std::atomic<size_t> largest_object = 0;
constinit std::atomic<int64_t> object_interval = 0;  // 0 while nothing is sampled
constinit std::array<std::atomic<bool>, 1 << 16> object_filter{};
__thread int64_t bytes_until_object __attribute__((tls_model("initial-exec"))) = 0;
__thread uint64_t object_random __attribute__((tls_model("initial-exec"))) = 0;

[[gnu::init_priority(ForkReset::kPriority)]] const ForkReset object_sampling_reset([] {
  object_interval = 0;
  allocator_is_changing = false;
  object_samples = nullptr;
});

PythonAllocator sampling_allocator();

// Whoever has wrapped the allocator since still calls ours, which then stays and only forwards.
void unwrap_allocator() {
  if (allocator_is_changing.exchange(true)) return;
  PythonAllocator present{};
  PyMem_GetAllocator(kObjectDomain, &present);
  if (present.release == sampling_allocator().release) {
    PyMem_SetAllocator(kObjectDomain, &wrapped_allocator);
    allocator_is_wrapped = false;
  }
  allocator_is_changing = false;
}

std::atomic<bool>& object_filter_entry(const void* block) {
  return object_filter[(std::bit_cast<uintptr_t>(block) >> 4) % object_filter.size()];
}

void* note_object(void* block, size_t size) {
  if (size > largest_object.load(std::memory_order_relaxed) ||
      (bytes_until_object -= static_cast<int64_t>(size)) > 0)
    return block;
  const int64_t interval = object_interval.load(std::memory_order_relaxed);
  if (interval == 0) {
    bytes_until_object = kBytesBetweenUnwrappings;
    unwrap_allocator();
    return block;
  }
  bytes_until_object = static_cast<int64_t>(2 * next_uniform(object_random) * static_cast<double>(interval));
  if (block == nullptr) return block;
  guarded([&] {
    const StackSample stack;
    const LockedTracker lock;
    if (object_samples == nullptr || object_samples->live.size() == kMaxObjectSamples) return;
    const int64_t weight = std::max(interval, static_cast<int64_t>(size));
    const Charge charge{object_samples->sites.find_site(stack, Domain::host(), Origin::kPythonArena), weight,
                        weight};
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

ObjectSamples* request_object_sampling(int64_t interval, bool all_sizes) {
  if (PyMem_SetAllocator == nullptr || !python_frames_readable()) return nullptr;
  const LockedTracker lock;
  object_samples = new ObjectSamples;
  largest_object = all_sizes ? kLargestPooledObject : kLargestSmallObject;
  object_interval = interval;
  return object_samples;
}

bool object_sampling_has_begun() { return allocator_is_wrapped; }

std::unique_ptr<ObjectSamples> end_object_sampling() {
  object_interval = 0;
  const LockedTracker lock;
  return std::unique_ptr<ObjectSamples>(std::exchange(object_samples, nullptr));
}

void serve_object_sampling() {
  if (object_interval.load(std::memory_order_relaxed) == 0 || allocator_is_wrapped) return;
  if (calling_python_thread().state == nullptr || python_is_finalizing() || PyGILState_Check() == 0) return;
  if (allocator_is_changing.exchange(true)) return;
  if (!allocator_is_wrapped.exchange(true)) {
    // Threads that run meanwhile may meet any mix of the two, which is safe since both have one context.
    PyMem_GetAllocator(kObjectDomain, &wrapped_allocator);
    PythonAllocator sampling = sampling_allocator();
    PyMem_SetAllocator(kObjectDomain, &sampling);
  }
  allocator_is_changing = false;
}

}  // namespace memvigil
