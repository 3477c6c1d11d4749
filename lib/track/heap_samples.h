#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

#include "track/site_table.h"

namespace memvigil {

// A bit for each 16 bytes of address, set where a sample falls. Small, so that it stays in the cache.
extern std::array<std::atomic<uint8_t>, 1 << 15> sample_filter __attribute__((visibility("hidden")));

[[gnu::always_inline]] inline std::atomic<uint8_t>& filter_entry(const void* block) {
  return sample_filter[(std::bit_cast<uintptr_t>(block) >> 7) % sample_filter.size()];
}

// The whole fast path of a free. It tests eight bits at once, which takes fewer instructions than one.
[[gnu::always_inline]] inline bool may_be_sampled(const void* block) {
#ifdef __x86_64__
  // One instruction, where an atomic load would take two.
  bool marked = false;
  asm volatile("cmpb $0, %1" : "=@ccne"(marked) : "m"(filter_entry(block)));
  return marked;
#else
  return filter_entry(block).load(std::memory_order_relaxed) != 0;
#endif
}

// Sends every free of this block down the slow path, for good.
void pin_filter_entry(const void* block);

// Exact, and takes no lock.
bool is_sampled(const void* block);

// A live heap block or mapping.
struct TrackedBlock {
  uintptr_t address = 0;
  Charge charge;
};

// The sampled blocks that are live, in a table of fixed size. A process has one. Not thread-safe.
class HeapSamples {
 public:
  explicit HeapSamples(SiteTable& sites);

  // The charge must have been added to its site.
  void insert(const void* block, const Charge& charge);
  // The charge stays on its site.
  std::optional<Charge> take(const void* block);

  void list(std::vector<TrackedBlock>& blocks) const;

 private:
  size_t free_a_slot(size_t bucket);

  SiteTable& sites_;
  uint64_t random_ = 0;
};

// For a child that was forked while the table was being changed.
void forget_heap_samples();

}  // namespace memvigil
