#include "intake/device_events.h"

#include <cerrno>

#include "intake/process_events.h"
#include "memvigil/integration.h"
#include "track/tracker.h"

namespace memvigil {
namespace {

bool is_device_ordinal(int64_t device) { return device >= 0 && device < Domain::kMaxDevices; }

}  // namespace

void introduce_device(Domain device, const DeviceFacts& facts) {
  if (owns_process_state()) intake_listener().on_new_device(device, facts);
}

void ask_driver_later(void (*ask)(Domain), Domain device) {
  if (owns_process_state()) intake_listener().on_device_question(ask, device);
}

void note_device_allocation() { begin_watching(); }

void attribute_tensor(const TensorReport& report, int64_t weight) {
  const StackSample stack;
  bool wants_look = false;
  {
    const LockedTracker tracker;
    tracker->devices.attribute_tensor(report, weight, stack);
    wants_look = tracker->sites.peaks().take_wish_for_look();
  }
  if (wants_look) intake_listener().on_forward_pass();
}

bool exceeds_device(Domain device, uint64_t bytes) {
  const int64_t capacity = intake_listener().device_capacity(device);
  return capacity > 0 && bytes > static_cast<uint64_t>(capacity);
}

Retry report_device_refusal(const DeviceRefusal& refusal) {
  if (!owns_process_state()) return Retry::kNone;
  const StackSample stack;
  begin_watching();
  return intake_listener().on_device_refusal(refusal, stack);
}

void end_device_retry(uint64_t ticket, bool succeeded) {
  if (owns_process_state()) intake_listener().on_retry_over(ticket, succeeded);
}

}  // namespace memvigil

int memvigil_set_pool(const char* allocator, int64_t device, int64_t live, int64_t reserved, int64_t limit) {
  using namespace memvigil;  // NOLINT(google-build-using-namespace)
  if (allocator == nullptr || !is_device_ordinal(device) || live < 0 || reserved < 0 || limit < 0)
    return EINVAL;
  watch_devices([&] {
    LockedTracker()->devices.report_pool(Domain::device(static_cast<int>(device)),
                                         {allocator, live, reserved, limit});
    begin_watching();
  });
  return 0;
}

int memvigil_set_pool_peak(int64_t device, int64_t peak) {
  using namespace memvigil;  // NOLINT(google-build-using-namespace)
  if (!is_device_ordinal(device) || peak < 0) return EINVAL;
  watch_devices(
      [&] { LockedTracker()->devices.report_pool_peak(Domain::device(static_cast<int>(device)), peak); });
  return 0;
}

int memvigil_pool_exhausted(int64_t device, uint64_t requested, const char* file, int line,
                            const char* function) {
  using namespace memvigil;  // NOLINT(google-build-using-namespace)
  if (!is_device_ordinal(device) || file == nullptr || function == nullptr) return EINVAL;
  watch_devices([&] {
    const Frame place{.file = file, .line = line, .function = function, .user = true};
    report_device_refusal(
        {.device = Domain::device(static_cast<int>(device)), .bytes = requested, .place = place});
  });
  return 0;
}
