#include "device/calls.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "base/clock.h"
#include "device/driver.h"
#include "device/refusal.h"
#include "intake/device_events.h"
#include "track/tracker.h"

namespace memvigil::device {
namespace {

using Holding = DeviceLedger::Holding;
using Space = DeviceLedger::Space;
using Use = DeviceLedger::Use;

constinit std::atomic<bool> graphs_allocate{false};

// Charges the caller's stack, and lets `enter` put the holding in the ledger.
template <typename Enter>
void allocate(std::optional<Domain> domain, Use use, uint64_t bytes, Enter enter) {
  if (!domain || bytes == 0) return;
  const StackSample stack;
  {
    const LockedTracker tracker;
    enter(tracker->devices, tracker->devices.charge(stack, *domain, use, static_cast<int64_t>(bytes)));
  }
  note_device_allocation();
  judge_retry_by_allocation(*domain, bytes);
}

void enter_block(Space space, uint64_t key, std::optional<Domain> domain, Use use, uint64_t bytes,
                 cuda::Handle owner) {
  allocate(domain, use, bytes, [&](DeviceMemory& devices, const Holding& holding) {
    devices.ledger().add(space, key, holding, owner, DeviceMemory::tick());
  });
}

// Packed and video formats count as a byte a channel.
uint64_t channel_bytes(int format) {
  if (format == cuda::kFormatUnsigned32 || format == cuda::kFormatSigned32 || format == cuda::kFormatFloat)
    return 4;
  return format == cuda::kFormatUnsigned16 || format == cuda::kFormatSigned16 || format == cuda::kFormatHalf
             ? 2
             : 1;
}

std::optional<Domain> domain_at(const cuda::AllocationProperties* where) {
  if (where == nullptr) return std::nullopt;
  return where->location_type == cuda::kLocationDevice ? domain_of_device(where->location_id)
                                                       : Domain::pinned();
}

// A graph's allocations come and go on the device, so the driver's total stands for them all.
void read_graph_memory(std::optional<Domain> domain) {
  const std::optional<int64_t> bytes = domain ? graph_bytes(domain->ordinal()) : std::nullopt;
  if (!bytes || *bytes == LockedTracker()->devices.ledger().bytes_at(Space::kGraphs, domain->index())) return;
  graphs_allocate = true;
  if (*bytes == 0) return leave(Space::kGraphs, domain->index(), DeviceMemory::now());
  enter_block(Space::kGraphs, domain->index(), domain, Use::kPlain, *bytes, 0);
}

std::optional<Domain> domain_of(c10::Device device) {
  // ROCm builds, which have no driver to ask, also say CUDA.
  const bool watched = device.type == c10::kCuda && device.index >= 0 && device.index < Domain::kMaxDevices;
  if (!watched) return std::nullopt;
  return Domain::device(device.index);
}

}  // namespace

Request on_current_device(uint64_t bytes, bool bounded) { return {current_domain(), bytes, bounded}; }

uint64_t saturating_product(uint64_t left, uint64_t right) {
  uint64_t product = 0;
  return __builtin_mul_overflow(left, right, &product) ? UINT64_MAX : product;
}

void enter_owned(cuda::Address address, std::optional<Domain> domain, Use use, uint64_t bytes) {
  enter_block(Space::kAddress, address, domain, use, bytes, current_context());
}

void enter_stream_ordered(cuda::Address address, uint64_t bytes, cuda::Handle stream) {
  if (is_capturing(stream)) return graphs_allocate.store(true);
  const Placement placement = placement_of(address);
  bool wants_size = false;
  allocate(placement.domain, placement.managed ? Use::kManaged : Use::kPlain, bytes,
           [&](DeviceMemory& devices, Holding holding) {
             holding.is_pooled = placement.pool != 0 && !placement.managed;
             devices.ledger().add(Space::kAddress, address, holding, 0, DeviceMemory::tick());
             wants_size = holding.is_pooled &&
                          devices.note_driver_pool(placement.pool, holding.domain, monotonic_seconds());
           });
  // Here the pool is sure to exist. On a thread of memvigil's, the job might just have destroyed it.
  if (wants_size) read_pool_size(placement.pool);
}

// The layout is the driver's secret, so this leaves out its padding.
uint64_t array_bytes(cuda::ArrayShape3D shape, unsigned levels) {
  if ((shape.flags & (cuda::kArraySparse | cuda::kArrayDeferred)) != 0) return 0;  // backed by cuMemCreate
  const bool layered = (shape.flags & (cuda::kArrayLayered | cuda::kArrayCubemap)) != 0;
  const auto side = [](uint64_t length, unsigned level) { return std::max<uint64_t>(length >> level, 1); };
  uint64_t texels = 0;
  for (unsigned level = 0; level < std::clamp(levels, 1U, 32U); ++level) {
    texels += side(shape.width, level) * side(shape.height, level) * side(shape.depth, layered ? 0 : level);
  }
  return saturating_product(texels, shape.channels * channel_bytes(shape.format));
}

void enter_array(cuda::Handle array, const cuda::ArrayShape3D& shape, unsigned levels) {
  enter_block(Space::kArray, array, current_domain(), Use::kPlain, array_bytes(shape, levels),
              current_context());
}

void leave(Space space, uint64_t key, Tick began) {
  LockedTracker()->devices.ledger().remove(space, key, began);
  judge_retry_by_free();
}

void Alloc::done(Tick, cuda::Address* address, size_t bytes) {
  if (bytes != 0) enter_owned(*address, current_domain(), Use::kPlain, bytes);
}

void AllocManaged::done(Tick, cuda::Address* address, size_t bytes, unsigned) {
  if (bytes != 0) enter_owned(*address, current_domain(), Use::kManaged, bytes);
}

void TrimPool::done(Tick, cuda::Handle pool, size_t) { read_pool_size(pool); }

void DestroyPool::done(Tick, cuda::Handle pool) { LockedTracker()->devices.forget_driver_pool(pool); }

Request CreatePhysical::request(cuda::Handle*, size_t bytes, const cuda::AllocationProperties* where,
                                uint64_t) {
  return {domain_at(where), bytes};
}

void CreatePhysical::done(Tick, cuda::Handle* handle, size_t bytes, const cuda::AllocationProperties* where,
                          uint64_t) {
  const std::optional<Domain> domain = domain_at(where);
  // One tensor may take thousands of pages, and seconds, before it is reported. That is no growth.
  if (domain && domain->is_device() && is_called_by_pytorchs_cache(StackSample(false))) {
    return LockedTracker()->devices.ledger().create_physical(
        *handle, {*domain, Use::kCache, static_cast<int64_t>(bytes)}, DeviceMemory::tick());
  }
  allocate(domain, Use::kPlain, bytes, [&](DeviceMemory& devices, const Holding& holding) {
    devices.ledger().create_physical(*handle, holding, DeviceMemory::tick());
  });
}

void ReleasePhysical::done(Tick began, cuda::Handle handle) {
  LockedTracker()->devices.ledger().release_physical(handle, began);
}

void RetainPhysical::done(Tick, cuda::Handle* handle, cuda::Address address) {
  LockedTracker()->devices.ledger().retain_physical(*handle, address, DeviceMemory::tick());
}

void Map::done(Tick, cuda::Address address, size_t bytes, size_t, cuda::Handle handle, uint64_t) {
  LockedTracker()->devices.map({address, bytes}, handle);
}

void Unmap::done(Tick began, cuda::Address address, size_t bytes) {
  LockedTracker()->devices.ledger().unmap(address, bytes, began);
}

void FreeAddresses::done(Tick, cuda::Address address, size_t bytes) {
  LockedTracker()->devices.forget_addresses({address, bytes});
}

void LaunchGraph::done(Tick, cuda::Handle, cuda::Handle) {
  // Most graphs allocate nothing. One that was built node by node is found by looking now and then.
  constexpr unsigned kLaunchesPerLook = 64;
  static constinit std::atomic<unsigned> launches{0};
  if (graphs_allocate || launches++ % kLaunchesPerLook == 0) read_graph_memory(current_domain());
}

void TrimGraphs::done(Tick, int ordinal) { read_graph_memory(domain_of_device(ordinal)); }

void DestroyContext::done(Tick began, cuda::Handle context) {
  LockedTracker()->devices.ledger().destroy_context(context, began);
}

Request RetainPrimary::request(cuda::Handle*, int ordinal) { return {domain_of_device(ordinal), 0, false}; }

void RetainPrimary::done(Tick, cuda::Handle* context, int ordinal) {
  if (const auto domain = domain_of_device(ordinal)) {
    LockedTracker()->devices.ledger().name_primary_context(*domain, *context);
  }
}

void ReleasePrimary::done(Tick began, int ordinal) {
  if (!primary_context_is_active(ordinal)) ResetPrimary::done(began, ordinal);
}

void ResetPrimary::done(Tick began, int ordinal) {
  if (const auto domain = domain_of_device(ordinal)) {
    LockedTracker()->devices.ledger().reset_primary_context(*domain, began);
  }
}

[[gnu::flatten]] void ReportTensor::told(void* address, int64_t bytes, size_t allocated, size_t reserved,
                                         c10::Device device) {
  const std::optional<Domain> domain = domain_of(device);
  if (!domain) return;
  // A cache that was warm before memvigil came may never call the driver again.
  static constinit std::array<std::atomic<bool>, Domain::kMaxDevices> asked{};
  if (!asked[device.index].load(std::memory_order_relaxed)) [[unlikely]] {
    watch_devices([&] {
      if (!asked[device.index].exchange(true)) domain_of_device(device.index);
    });
  }
  TensorReport report{*domain, reinterpret_cast<uint64_t>(address), bytes, static_cast<int64_t>(allocated),
                      static_cast<int64_t>(reserved)};
  int64_t weight = 0;
  briefly_guarded([&] {
    if (settings().device_source == DeviceSource::kOff) return;
    report.in_capture = works_for_a_capture();
    weight = LockedTracker()->devices.report_tensor(report);
  });
  if (weight == 0 && !awaits_retry()) return;
  watch_devices([&] {
    if (bytes <= 0) return judge_retry_by_free();
    if (weight > 0) attribute_tensor(report, weight);
    note_device_allocation();
    judge_retry_by_allocation(*domain, bytes);
  });
}

void ReportNoTensor::told(int64_t bytes, size_t, size_t, c10::Device device) {
  const auto domain = domain_of(device);
  if (domain && domain_of_device(device.index)) report_verdict_of_pytorch(*domain, bytes);
}

}  // namespace memvigil::device
