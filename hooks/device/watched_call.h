#pragma once

#include <array>
#include <utility>

#include "device/call_traits.h"
#include "device/refusal.h"
#include "device/symbol.h"
#include "intake/device_events.h"
#include "track/device_memory.h"

// One call passes the runtime and then the driver, perhaps each more than once, and must count once.
// A success is entered by the driver's layer, and by the runtime's only if the driver's saw nothing.
// A failure is judged by the outermost layer, since an inner one may be tried again.
namespace memvigil::device {

struct CallsUnderWay {
  std::array<int, 2> depth;  // by layer
  std::array<Tick, 2> began;
  bool entered;
  bool announced;

  bool outermost(Layer layer) const { return depth[1 - static_cast<int>(layer)] == 0; }
};

inline __thread CallsUnderWay calls_under_way __attribute__((tls_model("initial-exec")));

template <typename Call, typename... Arguments>
void begin_call(Layer layer, Arguments... arguments) {
  CallsUnderWay& calls = calls_under_way;
  if (calls.depth[static_cast<int>(layer)]++ > 0) return;
  calls.began[static_cast<int>(layer)] = DeviceMemory::now();
  if (calls.outermost(layer)) calls.entered = calls.announced = false;
  if constexpr (AllocatingCall<Call>) {
    if (layer != Layer::kDriver || calls.announced) return;
    watch_devices([&] { calls.announced = announce_if_oversized(Call::request(arguments...)); });
  }
}

template <typename Call, typename... Arguments>
void end_call(Layer layer, cuda::Result result, Arguments... arguments) {
  CallsUnderWay& calls = calls_under_way;
  if (--calls.depth[static_cast<int>(layer)] > 0) return;
  if (result == cuda::kSuccess || CountsOnFailure<Call>) {
    constexpr bool kIsEntered = AllocatingCall<Call> && !std::is_same_v<Call, RetainPrimary>;
    if (kIsEntered && std::exchange(calls.entered, true) && layer == Layer::kRuntime) return;
    watch_devices([&] { Call::done(calls.began[static_cast<int>(layer)], arguments...); });
  } else if constexpr (AllocatingCall<Call>) {
    if (result != cuda::kOutOfMemory || calls.announced || !calls.outermost(layer)) return;
    watch_devices([&] { judge_refusal(Call::request(arguments...)); });
  }
}

}  // namespace memvigil::device
