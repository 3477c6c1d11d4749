#include "intake/device_events.h"

#include <cerrno>

#include "intake/process_events.h"
#include "memvigil/integration.h"
#include "track/tracker.h"

namespace memvigil {
namespace {

void pass_on_refusal(const DeviceRefusal& refusal, bool awaits_retry) {
  if (!owns_process_state()) return;
  const StackSample stack;
  begin_watching();
  intake_listener().on_device_refusal(refusal, stack, awaits_retry);
}

bool is_device_ordinal(int64_t device) { return device >= 0 && device < Domain::kMaxDevices; }

}  // namespace

void introduce_device(Domain device, int64_t capacity, const DeviceUuid& uuid) {
  if (owns_process_state()) intake_listener().on_new_device(device, capacity, uuid);
}

void note_device_allocation(Domain domain) {
  begin_watching();
  if (domain.is_device()) intake_listener().on_device_allocation(domain);
}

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

void report_device_refusal(const DeviceRefusal& refusal) { pass_on_refusal(refusal, false); }
void defer_device_refusal(const DeviceRefusal& refusal) { pass_on_refusal(refusal, true); }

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
