#pragma once

#include <cstdint>

#include "intake/listener.h"
#include "model/device.h"
#include "model/domain.h"
#include "runtime/process_state.h"
#include "track/device_memory.h"

// What the device hooks tell of. Call the rest within watch_devices().
namespace memvigil {

template <typename Work>
void watch_devices(Work work) noexcept {
  guarded([&] {
    if (settings().device_source != DeviceSource::kOff) work();
  });
}

// When the job first uses a device.
void introduce_device(Domain device, int64_t capacity, const DeviceUuid& uuid);

// After each that succeeds. It cancels a refusal that is waiting for a retry.
void note_device_allocation(Domain domain);

// Charges a tensor that the sampler has chosen to the caller's stack.
void attribute_tensor(const TensorReport& report, int64_t weight);

bool exceeds_device(Domain device, uint64_t bytes);

// Returns once the alert is out, unless the request may be a trial: then it is deferred.
void report_device_refusal(const DeviceRefusal& refusal);

// Reports it a moment later or at exit, unless an allocation on the device succeeds first.
void defer_device_refusal(const DeviceRefusal& refusal);

}  // namespace memvigil
