#include "device/captures.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "stack/python_frames.h"

namespace memvigil::device {
namespace {

constinit std::array<std::atomic<cuda::Handle>, 32> capturing_streams{};
constinit std::atomic<int> captures_under_way{0};
__thread bool has_begun_capture __attribute__((tls_model("initial-exec"))) = false;

cuda::Handle capture_key(cuda::Handle stream) {
  return stream == cuda::kPerThreadStream ? pthread_self() : stream;
}

bool replace_capture(cuda::Handle from, cuda::Handle to) {
  return std::ranges::any_of(capturing_streams, [&](std::atomic<cuda::Handle>& slot) {
    cuda::Handle expected = from;
    return slot.compare_exchange_strong(expected, to);
  });
}

}  // namespace

void begin_capture(cuda::Handle stream) {
  if (stream == 0 || began_capture(stream) || !replace_capture(0, capture_key(stream))) return;
  ++captures_under_way;
  has_begun_capture = true;
}

void end_capture(cuda::Handle stream) {
  has_begun_capture = false;
  if (stream != 0 && replace_capture(capture_key(stream), 0)) --captures_under_way;
}

bool began_capture(cuda::Handle stream) {
  return stream != 0 && std::ranges::any_of(capturing_streams, [&](const std::atomic<cuda::Handle>& slot) {
           return slot == capture_key(stream);
         });
}

bool works_for_a_capture() {
  return captures_under_way.load(std::memory_order_relaxed) > 0 &&
         (has_begun_capture || hash_python_trace(calling_python_thread()) == 0);
}

}  // namespace memvigil::device
