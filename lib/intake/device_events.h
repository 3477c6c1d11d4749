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
void introduce_device(Domain device, const DeviceFacts& facts);

// Has one of memvigil's threads call `ask`.
void ask_driver_later(void (*ask)(Domain), Domain device);

// After each that succeeds.
void note_device_allocation();

// Charges a tensor that the sampler has chosen to the caller's stack.
void attribute_tensor(const TensorReport& report, int64_t weight);

bool exceeds_device(Domain device, uint64_t bytes);

// Returns once the alert is out, unless the refusal is kept until a retry is over. Then it says whose.
Retry report_device_refusal(const DeviceRefusal& refusal);

// Forgets or reports a refusal that was kept.
void end_device_retry(uint64_t ticket, bool succeeded);

}  // namespace memvigil
