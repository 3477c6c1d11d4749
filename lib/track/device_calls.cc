#include "track/device_calls.h"

#include <algorithm>
#include <array>

#include "base/fork_reset.h"
#include "base/thread_id.h"

namespace memvigil {
namespace {

// The thread's id, then a count that is odd within a call.
struct alignas(64) Slot {
  std::atomic<uint64_t> word;
};

struct OwnMark {
  Slot* slot;
  uint64_t tid;
  uint32_t count;
  int depth;
};

// Once so many threads have had one, a new thread shares the oldest, and either may hide the other's wait.
constinit std::array<Slot, 128> slots{};
constinit std::atomic<size_t> slots_taken = 0;
__thread OwnMark own_mark __attribute__((tls_model("initial-exec")));

[[gnu::init_priority(ForkReset::kPriority)]] const ForkReset marks_reset([] {
  slots_taken = 0;
  own_mark = {};
});

void advance(OwnMark& mark) {
  mark.slot->word.store(mark.tid << 32 | ++mark.count, std::memory_order_relaxed);
}

}  // namespace

void enter_device_call() noexcept {
  OwnMark& mark = own_mark;
  if (mark.depth++ > 0) return;
  if (mark.slot == nullptr)
    mark = {&slots[slots_taken++ % slots.size()], static_cast<uint64_t>(own_tid()), 0, 1};
  advance(mark);
}

void leave_device_call() noexcept {
  if (own_mark.depth > 0 && --own_mark.depth == 0) advance(own_mark);
}

std::vector<DeviceCallMark> read_device_call_marks() {
  std::vector<DeviceCallMark> marks;
  for (size_t index = 0; index < std::min(slots_taken.load(), slots.size()); ++index) {
    const uint64_t word = slots[index].word.load(std::memory_order_relaxed);
    marks.push_back({static_cast<int>(word >> 32), (static_cast<uint32_t>(word) + 1) / 2, (word & 1) != 0});
  }
  return marks;
}

}  // namespace memvigil
