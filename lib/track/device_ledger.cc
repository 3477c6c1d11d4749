#include "track/device_ledger.h"

#include <algorithm>
#include <vector>

namespace memvigil {

void DeviceLedger::add(Space space, uint64_t key, const Holding& holding, uint64_t context, Tick now) {
  const Block block{holding, context, now};
  const auto [entry, fresh] = blocks_.try_emplace({space, key}, block);
  if (!fresh) {
    close_block(key, entry->second);
    entry->second = block;
  }
  open(holding);
}

void DeviceLedger::remove(Space space, uint64_t key, Tick began) {
  const auto entry = blocks_.find({space, key});
  if (entry == blocks_.end() || entry->second.born > began) return;
  close_block(key, entry->second);
  blocks_.erase(entry);
}

void DeviceLedger::create_physical(uint64_t handle, const Holding& holding, Tick now) {
  open(holding);
  const auto close_and_delete = [this](const Holding* last) {
    close(*last);
    delete last;
  };
  references_[handle] = {Physical(new Holding(holding), close_and_delete), 1, now};
}

void DeviceLedger::retain_physical(uint64_t handle, uint64_t address, Tick now) {
  auto mapping = mappings_.upper_bound(address);
  if (mapping == mappings_.begin()) return;
  --mapping;
  if (address - mapping->first >= mapping->second.bytes) return;
  Reference& reference = references_[handle];
  if (reference.memory != mapping->second.memory) reference = {mapping->second.memory, 0, now};
  ++reference.count;
}

void DeviceLedger::release_physical(uint64_t handle, Tick began) {
  const auto entry = references_.find(handle);
  if (entry != references_.end() && entry->second.born <= began && --entry->second.count == 0) {
    references_.erase(entry);
  }
}

void DeviceLedger::map(uint64_t address, uint64_t bytes, uint64_t handle, Tick now) {
  // An unknown handle was imported: its memory is the exporter's.
  const auto entry = references_.find(handle);
  if (entry != references_.end()) mappings_[address] = {entry->second.memory, bytes, now};
}

void DeviceLedger::unmap(uint64_t address, uint64_t bytes, Tick began) {
  auto mapping = mappings_.lower_bound(address);
  while (mapping != mappings_.end() && mapping->first - address < bytes) {
    if (mapping->second.born > began) {
      ++mapping;
      continue;
    }
    if (const Holding& memory = *mapping->second.memory; memory.use == Use::kCache)
      observer_.on_segment_unmapped(memory.domain, {mapping->first, mapping->second.bytes});
    mapping = mappings_.erase(mapping);
  }
}

void DeviceLedger::destroy_context(uint64_t context, Tick began) {
  if (context == 0) return;
  std::erase_if(blocks_, [&](const auto& entry) {
    const Block& block = entry.second;
    if (block.context != context || block.born > began) return false;
    close_block(entry.first.second, block);
    return true;
  });
}

void DeviceLedger::reset_primary_context(Domain device, Tick began) {
  uint64_t primary = primary_[device.index()];
  if (primary == 0) {
    // It was retained unseen. Nearly every job has no other context.
    const auto owned = std::ranges::find_if(blocks_, [device](const auto& entry) {
      return entry.second.holding.domain == device && entry.second.context != 0;
    });
    if (owned != blocks_.end()) primary = owned->second.context;
  }
  destroy_context(primary, began);
}

std::vector<DeviceRange> DeviceLedger::adopt_range(uint64_t address, uint64_t bytes) {
  std::vector<DeviceRange> adopted;
  if (auto block = blocks_.upper_bound({Space::kAddress, address}); block != blocks_.begin()) {
    --block;
    Holding& holding = block->second.holding;
    if (const DeviceRange range{block->first.second, static_cast<uint64_t>(holding.bytes)};
        address < range.end()) {
      adopt(holding);
      adopted.push_back(range);
    }
  }
  for (auto mapping = mappings_.lower_bound(address + bytes); mapping != mappings_.begin();) {
    --mapping;
    if (mapping->first + mapping->second.bytes <= address) break;
    adopt(*mapping->second.memory);
    adopted.push_back({mapping->first, mapping->second.bytes});
  }
  std::ranges::reverse(adopted);
  return adopted;
}

void DeviceLedger::adopt_largest(Domain domain, int64_t cache_bytes) {
  if (total(domain, Use::kCache) >= cache_bytes) return;
  std::vector<Holding*> candidates;
  for (auto& [key, block] : blocks_) {
    if (key.first == Space::kAddress && block.context != 0) candidates.push_back(&block.holding);
  }
  for (auto& [address, mapping] : mappings_) candidates.push_back(mapping.memory.get());
  std::ranges::sort(candidates, std::greater(), &Holding::bytes);
  for (Holding* holding : candidates) {
    if (holding->domain == domain && total(domain, Use::kCache) + holding->bytes <= cache_bytes)
      adopt(*holding);
  }
}

void DeviceLedger::clear() {
  for (const auto& [key, block] : blocks_) close(block.holding);
  blocks_.clear();
  references_.clear();
  mappings_.clear();
}

int64_t DeviceLedger::bytes_at(Space space, uint64_t key) const {
  const auto entry = blocks_.find({space, key});
  return entry != blocks_.end() ? entry->second.holding.bytes : 0;
}

void DeviceLedger::open(const Holding& holding) {
  totals_[holding.domain.index()][static_cast<size_t>(holding.use)] += holding.bytes;
  if (holding.is_pooled) pooled_[holding.domain.index()] += holding.bytes;
}

void DeviceLedger::close(const Holding& holding) {
  totals_[holding.domain.index()][static_cast<size_t>(holding.use)] -= holding.bytes;
  if (holding.is_pooled) pooled_[holding.domain.index()] -= holding.bytes;
  if (holding.site) observer_.on_settled(holding);
}

void DeviceLedger::close_block(uint64_t key, const Block& block) {
  close(block.holding);
  if (block.holding.use == Use::kCache)
    observer_.on_segment_freed(block.holding.domain, {key, static_cast<uint64_t>(block.holding.bytes)});
}

void DeviceLedger::adopt(Holding& holding) {
  if (holding.use == Use::kCache) return;
  close(holding);
  holding.use = Use::kCache;
  holding.site.reset();
  open(holding);
}

}  // namespace memvigil
