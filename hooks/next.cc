#include "next.h"

#include <array>
#include <atomic>
#include <bit>
#include <cerrno>

#include "device/loader.h"
#include "intake/process_events.h"
#include "stack/code_range.h"
#include "stack/python_frames.h"
#include "stack/unwind_tables.h"
#include "standing_aside.h"
#include "track/heap_samples.h"

namespace memvigil {

constinit NextFunctions next{};

namespace {

constexpr size_t kEarlyHeader = 16;

constinit std::atomic<bool> next_resolved = false;
__thread bool resolving_next __attribute__((tls_model("initial-exec"))) = false;
__thread bool loader_reserve_open __attribute__((tls_model("initial-exec"))) = false;
alignas(kEarlyHeader) constinit std::array<char, 64 << 10> early_memory{};
constinit std::atomic<size_t> early_used = 0;
constinit CodeRange allocator_code;
constinit CodeRange interpreter_code;

}  // namespace

bool next_is_ready() {
  if (next_resolved.load(std::memory_order_acquire)) [[likely]]
    return true;
  if (resolving_next) return false;
  resolving_next = true;
  const int saved_errno = errno;
#define MEMVIGIL_RESOLVE(name, ...) \
  next.name = reinterpret_cast<decltype(next.name)>(device::find_next(#name));
  MEMVIGIL_HOST_SYMBOLS(MEMVIGIL_RESOLVE)
#undef MEMVIGIL_RESOLVE
  allocator_code = segment_around(std::bit_cast<uintptr_t>(next.malloc));
  interpreter_code = segment_around(python_interpreter_address());
  if (has_unfit_libc()) {
    on_unfit_libc();
  } else {
    find_system_code();
    note_loaded_modules();
  }
  errno = saved_errno;
  resolving_next = false;
  next_resolved.store(true, std::memory_order_release);
  return true;
}

void* allocate_early(size_t size) {
  if (size > early_memory.size()) return nullptr;
  const size_t taken = (size + 2 * kEarlyHeader) / kEarlyHeader * kEarlyHeader;
  const size_t start = early_used.fetch_add(taken);
  if (start + taken > early_memory.size()) return nullptr;
  *reinterpret_cast<size_t*>(&early_memory[start]) = size;
  void* block = &early_memory[start + kEarlyHeader];
  pin_filter_entry(block);
  return block;
}

bool is_early_block(const void* block) {
  return std::bit_cast<uintptr_t>(block) - std::bit_cast<uintptr_t>(early_memory.data()) <
         early_memory.size();
}

size_t early_block_size(const void* block) {
  return *reinterpret_cast<const size_t*>(static_cast<const char*>(block) - kEarlyHeader);
}

LoaderReserve::LoaderReserve() { loader_reserve_open = true; }
LoaderReserve::~LoaderReserve() { loader_reserve_open = false; }
bool LoaderReserve::is_open() { return loader_reserve_open; }

bool is_allocator_code(const void* address) { return allocator_code.holds(address); }
bool is_interpreter_code(const void* address) { return interpreter_code.holds(address); }

}  // namespace memvigil
