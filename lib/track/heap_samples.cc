#include "track/heap_samples.h"

#include <algorithm>
#include <numeric>

#include "base/hash.h"

namespace memvigil {

constinit std::array<std::atomic<uint8_t>, 1 << 15> sample_filter{};

namespace {

constexpr size_t kBucketSlots = 8;  // one cache line of addresses
constexpr size_t kSampleSlots = 16384;
constexpr uint8_t kPinnedCount = 255;

alignas(64) constinit std::array<std::atomic<const void*>, kSampleSlots> sampled_blocks{};
constinit std::array<Charge, kSampleSlots> sampled_charges{};
constinit std::array<std::atomic<uint8_t>, 8 * sample_filter.size()> samples_per_bit{};

size_t bucket_of(const void* block) {
  return mix(0, std::bit_cast<uintptr_t>(block)) >> 32 & (kSampleSlots - kBucketSlots);
}

std::optional<size_t> slot_holding(size_t bucket, const void* block) {
  for (size_t slot = bucket; slot < bucket + kBucketSlots; ++slot) {
    if (sampled_blocks[slot].load(std::memory_order_relaxed) == block) return slot;
  }
  return std::nullopt;
}

size_t bit_number(const void* block) {
  return (std::bit_cast<uintptr_t>(block) >> 4) % samples_per_bit.size();
}
uint8_t bit_mask(const void* block) { return 1 << bit_number(block) % 8; }

void count_in_filter(const void* block, int change) {
  auto& count = samples_per_bit[bit_number(block)];
  if (count == kPinnedCount) return;
  if ((count += change) == 0) {
    filter_entry(block) &= ~bit_mask(block);
  } else {
    filter_entry(block) |= bit_mask(block);
  }
}

Charge empty_slot(size_t slot) {
  count_in_filter(sampled_blocks[slot].load(std::memory_order_relaxed), -1);
  sampled_blocks[slot].store(nullptr, std::memory_order_relaxed);
  return sampled_charges[slot];
}

}  // namespace

void pin_filter_entry(const void* block) {
  samples_per_bit[bit_number(block)] = kPinnedCount;
  filter_entry(block) |= bit_mask(block);
}

bool is_sampled(const void* block) {
  return (filter_entry(block).load(std::memory_order_relaxed) & bit_mask(block)) != 0 && block != nullptr &&
         slot_holding(bucket_of(block), block);
}

void forget_heap_samples() {
  for (size_t slot = 0; slot < kSampleSlots; ++slot) {
    if (sampled_blocks[slot] != nullptr) empty_slot(slot);
  }
}

HeapSamples::HeapSamples(SiteTable& sites) : sites_(sites) {}

void HeapSamples::insert(const void* block, const Charge& charge) {
  // An address that is still here was freed behind the hooks' back.
  if (const auto stale = take(block)) sites_.remove(*stale);
  const size_t bucket = bucket_of(block);
  const auto unused = slot_holding(bucket, nullptr);
  const size_t slot = unused ? *unused : free_a_slot(bucket);
  sampled_charges[slot] = charge;
  sampled_blocks[slot].store(block, std::memory_order_relaxed);
  count_in_filter(block, 1);
}

// Of the two lightest samples one goes on with both weights, by a draw that keeps every total unbiased.
size_t HeapSamples::free_a_slot(size_t bucket) {
  std::array<size_t, kBucketSlots> slots{};
  std::iota(slots.begin(), slots.end(), bucket);
  std::ranges::sort(slots, {}, [](size_t slot) { return sampled_charges[slot].weight; });
  const int64_t both = sampled_charges[slots[0]].weight + sampled_charges[slots[1]].weight;
  if (next_uniform(random_) * static_cast<double>(both) >
      static_cast<double>(sampled_charges[slots[0]].weight)) {
    std::swap(slots[0], slots[1]);
  }
  Charge& kept = sampled_charges[slots[0]];
  const Charge lighter = kept;
  kept.weight = both;
  sites_.add(kept);
  sites_.remove(lighter);
  sites_.remove(empty_slot(slots[1]));
  return slots[1];
}

std::optional<Charge> HeapSamples::take(const void* block) {
  const auto slot = slot_holding(bucket_of(block), block);
  return slot ? std::optional(empty_slot(*slot)) : std::nullopt;
}

void HeapSamples::list(std::vector<TrackedBlock>& blocks) const {
  for (size_t slot = 0; slot < kSampleSlots; ++slot) {
    const void* block = sampled_blocks[slot].load(std::memory_order_relaxed);
    if (block != nullptr) blocks.push_back({std::bit_cast<uintptr_t>(block), sampled_charges[slot]});
  }
}

}  // namespace memvigil
