#include "intake/device_events.h"

#include <cerrno>

#include "agent/lifecycle.h"
#include "agent/watcher.h"
#include "memvigil/integration.h"
#include "track/tracker.h"

namespace memvigil {
namespace {

// Runs `tell` with the watcher locked.
template <typename Tell>
void with_scene(const DeviceRefusal& refusal, Tell tell) {
  constexpr size_t kSitesWeighed = 48;
  if (!owns_process_state()) return;
  const StackSample stack;
  begin_watching();
  Watcher::instance().run_locked([&](Watcher& watcher) {
    PythonTraceReader reader;
    RefusalScene scene{refusal, stack.key(), refusal.place ? Trace() : stack.keep(reader)};
    {
      const LockedTracker tracker;
      scene.totals = tracker->devices.totals(refusal.device);
      scene.sites = tracker->sites.largest_sites(refusal.device, kSitesWeighed);
    }
    tell(watcher, std::move(scene));
  });
}

bool is_device_ordinal(int64_t device) { return device >= 0 && device < Domain::kMaxDevices; }

}  // namespace

void introduce_device(Domain device, int64_t capacity, const DeviceUuid& uuid) {
  if (owns_process_state()) Watcher::instance().devices().introduce(device, capacity, uuid);
}

void note_device_allocation(Domain domain) {
  begin_watching();
  if (domain.is_device()) Watcher::instance().devices().cancel_pending_failure(domain);
}

bool exceeds_device(Domain device, uint64_t bytes) {
  const int64_t capacity = Watcher::instance().devices().capacity(device);
  return capacity > 0 && bytes > static_cast<uint64_t>(capacity);
}

void report_device_refusal(const DeviceRefusal& refusal) {
  with_scene(refusal, [](Watcher& watcher, RefusalScene scene) {
    if (watcher.devices().may_be_a_trial(scene)) return watcher.devices().defer(std::move(scene));
    // The verdict needs every step judged, and a refusal that waited is superseded.
    watcher.devices().cancel_pending_failure(scene.refusal.device);
    watcher.catch_up(false);
    if (watcher.devices().report(std::move(scene))) watcher.write_through(2);
  });
}

void defer_device_refusal(const DeviceRefusal& refusal) {
  with_scene(refusal,
             [](Watcher& watcher, RefusalScene scene) { watcher.devices().defer(std::move(scene)); });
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
