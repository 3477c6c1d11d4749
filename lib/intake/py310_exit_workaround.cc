#include "intake/py310_exit_workaround.h"

#include <atomic>

#include "stack/python_frames.h"
#include "track/heap_samples.h"

namespace memvigil {
namespace {

constinit std::atomic<bool> sparing_is_settled = false;
constinit std::atomic<const void*> spared_block = nullptr;

}  // namespace

void spare_python_state() noexcept {
  if (sparing_is_settled.load(std::memory_order_relaxed)) return;
  const void* state = python_main_state();
  if (state == nullptr || sparing_is_settled.exchange(true) || !python_version().starts_with("3.10.")) return;
  spared_block = state;
  pin_filter_entry(state);
}

bool is_spared(const void* block) noexcept { return block == spared_block.load(std::memory_order_relaxed); }

}  // namespace memvigil
