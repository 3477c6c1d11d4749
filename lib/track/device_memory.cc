#include "track/device_memory.h"

#include <algorithm>

namespace memvigil {

DeviceMemory::DeviceMemory(SiteTable& sites)
    : sites_(sites), ledger_([this](const DeviceLedger::Holding& holding) { settle(holding); }) {}

DeviceLedger::Holding DeviceMemory::charge(const StackSample& stack, Domain domain, DeviceLedger::Use use,
                                           int64_t bytes) {
  const SiteHandle site = sites_.find_site(stack, domain, Origin::kHeap);
  sites_.add({site, bytes, bytes});
  return {domain, use, bytes, site};
}

void DeviceMemory::settle(const DeviceLedger::Holding& holding) {
  last_settled_ = sites_.line_of(*holding.site);
  sites_.remove({*holding.site, holding.bytes, holding.bytes});
}

DeviceMemory::Cache& DeviceMemory::cache_of(Domain domain) {
  std::unique_ptr<Cache>& cache = caches_[domain.index()];
  if (!cache) cache = std::make_unique<Cache>();
  return *cache;
}

// A framework that empties its cache tells only the driver.
int64_t DeviceMemory::idle_bytes(Domain domain) const {
  const Cache* cache = caches_[domain.index()].get();
  if (cache == nullptr) return 0;
  const int64_t returned = cache->segments - ledger_.total(domain, DeviceLedger::Use::kCache);
  return std::max<int64_t>(cache->reading.reserved - returned - cache->reading.live, 0);
}

void DeviceMemory::set_levels(Domain domain, int64_t live, int64_t reserved) {
  Cache& cache = cache_of(domain);
  sites_.shift_total(domain, live - cache.reading.live);
  cache.reading.live = live;
  cache.reading.reserved = reserved;
  cache.segments = ledger_.total(domain, DeviceLedger::Use::kCache);
  cache.idle_floor = std::min(cache.idle_floor, idle_bytes(domain));
}

int64_t DeviceMemory::report_tensor(const TensorReport& report) {
  Cache& cache = cache_of(report.domain);
  if (!cache.sampler) {
    cache.sampler = std::make_unique<TensorSampler>();
    cache.reading.allocator = "PyTorch";
    cache.reading.limit = 0;
  }
  if (report.follows_driver_call) {
    last_settled_.reset();
    ledger_.adopt_range(report.address, report.bytes);
    if (last_settled_) cache.growing_line = last_settled_;
  }
  set_levels(report.domain, report.live, report.reserved);
  if (report.bytes > 0) return cache.sampler->allocated(report.bytes);
  cache.sampler->freed(-report.bytes);
  if (const auto tensor = cache.attributed.extract(report.address)) sites_.remove_share(tensor.mapped());
  return 0;
}

void DeviceMemory::attribute_tensor(const TensorReport& report, int64_t weight, const StackSample& stack) {
  const Charge charge{sites_.find_site(stack, report.domain, Origin::kHeap), report.bytes, weight};
  if (cache_of(report.domain).attributed.emplace(report.address, charge).second) sites_.add_share(charge);
}

bool DeviceMemory::reports_tensors(Domain domain) const {
  return caches_[domain.index()] && caches_[domain.index()]->sampler;
}

void DeviceMemory::report_pool(Domain domain, const PoolReading& reading) {
  if (reports_tensors(domain)) return;
  ledger_.adopt_largest(domain, reading.reserved);
  // With no pool of its own, an allocator takes each buffer from the driver, and the ledger has them all.
  const bool in_ledger = ledger_.total(domain, DeviceLedger::Use::kCache) == 0 &&
                         ledger_.total(domain, DeviceLedger::Use::kPlain) >= reading.live;
  set_levels(domain, in_ledger ? 0 : reading.live, in_ledger ? 0 : reading.reserved);
  cache_of(domain).reading.allocator = reading.allocator;
  cache_of(domain).reading.limit = reading.limit;
}

std::vector<uint64_t> DeviceMemory::pools(Domain domain) const {
  std::vector<uint64_t> found;
  for (const auto& [pool, place] : pools_) {
    if (place == domain) found.push_back(pool);
  }
  return found;
}

DeviceTotals DeviceMemory::totals(Domain domain) const {
  const int64_t managed = ledger_.total(domain, DeviceLedger::Use::kManaged);
  const Cache* cache = caches_[domain.index()].get();
  return {sites_.live_bytes(domain) - managed, idle_bytes(domain), managed,
          cache != nullptr ? cache->reading : PoolReading()};
}

std::optional<LineId> DeviceMemory::line_growing_cache(Domain domain) const {
  return caches_[domain.index()] ? caches_[domain.index()]->growing_line : std::nullopt;
}

void DeviceMemory::observe(Observation& observation) {
  for (DomainLevel& level : observation.domains) {
    Cache* cache = caches_[level.domain.index()].get();
    if (cache != nullptr) level.idle_floor = std::exchange(cache->idle_floor, idle_bytes(level.domain));
  }
}

void DeviceMemory::clear() {
  ledger_.clear();
  for (int index = 0; index < Domain::kCount; ++index) {
    if (!caches_[index]) continue;
    for (const auto& [address, charge] : caches_[index]->attributed) sites_.remove_share(charge);
    set_levels(Domain::from_index(index), 0, 0);
    caches_[index].reset();
  }
}

}  // namespace memvigil
