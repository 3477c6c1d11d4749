#include "track/device_memory.h"

namespace memvigil {

DeviceLedger::Holding DeviceMemory::charge(const StackSample& stack, Domain domain, DeviceLedger::Use use,
                                           int64_t bytes) {
  const SiteHandle site = sites_.find_site(stack, domain, Origin::kHeap);
  sites_.add({site, bytes, bytes});
  if (use != DeviceLedger::Use::kManaged) note_peak(domain);
  return {domain, use, bytes, site};
}

void DeviceMemory::on_settled(const DeviceLedger::Holding& holding) {
  last_settled_ = sites_.line_of(*holding.site);
  sites_.remove({*holding.site, holding.bytes, holding.bytes});
}

void DeviceMemory::on_segment_freed(Domain device, DeviceRange range) {
  cache_of(device).segments.remove(range);
  recount(device);
}

void DeviceMemory::on_segment_unmapped(Domain device, DeviceRange range) {
  cache_of(device).segments.set_mapped(range, false);
  recount(device);
}

void DeviceMemory::map(DeviceRange range, uint64_t handle) {
  ledger_.map(range.start, range.bytes, handle, tick());
  for (int index = 0; index < Domain::kCount; ++index) {
    if (!caches_[index] || !caches_[index]->segments.set_mapped(range, true)) continue;
    ledger_.adopt_range(range.start, range.bytes);
    recount(Domain::from_index(index));
  }
}

void DeviceMemory::forget_addresses(DeviceRange range) {
  for (int index = 0; index < Domain::kCount; ++index) {
    if (caches_[index]) caches_[index]->segments.remove_unmapped(range);
  }
}

DeviceMemory::Cache& DeviceMemory::cache_of(Domain domain) {
  const std::unique_ptr<Cache>& cache = caches_[domain.index()];
  return cache ? *cache : add_cache(domain);
}

[[gnu::noinline]] DeviceMemory::Cache& DeviceMemory::add_cache(Domain domain) {
  return *(caches_[domain.index()] = std::make_unique<Cache>());
}

int64_t DeviceMemory::live_bytes(Domain domain) const {
  return sites_.live_bytes(domain) - ledger_.total(domain, DeviceLedger::Use::kManaged);
}

void DeviceMemory::note_peak(Domain domain) {
  peaks_[domain.index()] = std::max(peaks_[domain.index()], live_bytes(domain));
}

void DeviceMemory::recount(Domain domain) {
  Cache& cache = cache_of(domain);
  const CacheSegments::Totals& segments = cache.segments.totals();
  const int64_t counted = cache.reading.live - segments.unmapped;
  sites_.shift_total(domain, counted - std::exchange(cache.counted, counted));
  cache.stranded.lower_to(segments.stranded);
  cache.private_pools.lower_to(segments.private_pools);
  note_peak(domain);
}

void DeviceMemory::set_levels(Domain domain, int64_t live, int64_t reserved) {
  Cache& cache = cache_of(domain);
  cache.reading.live = live;
  cache.reading.reserved = reserved;
  const CacheSegments::Totals& segments = cache.segments.totals();
  // A framework that is put to sleep still counts its segments. One that gave them back does not.
  if (segments.size > reserved) cache.segments.remove_unmapped();
  cache.idle_unplaced = std::max<int64_t>(reserved - segments.size - (live - segments.in_use), 0);
  recount(domain);
}

[[gnu::noinline]] void DeviceMemory::adopt_segments(Cache& cache, DeviceRange tensor, bool in_capture) {
  last_settled_.reset();
  for (const DeviceRange segment : ledger_.adopt_range(tensor.start, tensor.bytes))
    cache.segments.add(segment, tensor, in_capture);
  if (last_settled_) cache.growing_line = last_settled_;
}

[[gnu::noinline]] void DeviceMemory::begin_tensors(Cache& cache, const TensorReport& first) {
  cache.sampler = std::make_unique<TensorSampler>();
  cache.reading.allocator = "PyTorch";
  cache.reading.limit = cache.temporaries = 0;
  sites_.peaks().set_bytes_before(first.domain, first.live - first.bytes);
}

// Every tensor passes here twice, so all but the rare branches are inlined.
[[gnu::flatten]] int64_t DeviceMemory::report_tensor(const TensorReport& report) {
  Cache& cache = cache_of(report.domain);
  if (!cache.sampler) {
    if (has_inherited_cache_) return 0;
    begin_tensors(cache, report);
  }
  const DeviceRange tensor{report.address, static_cast<uint64_t>(std::abs(report.bytes))};
  if (report.bytes < 0) {
    cache.segments.free(tensor);
  } else if (!cache.segments.allocate(tensor)) {
    adopt_segments(cache, tensor, report.in_capture);
  }
  set_levels(report.domain, report.live, report.reserved);
  if (report.bytes > 0) return cache.sampler->allocated(report.bytes);
  cache.sampler->freed(-report.bytes);
  if (const auto share = cache.attributed.extract(report.address)) sites_.remove_share(share.mapped());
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
  Cache& cache = cache_of(domain);
  cache.live_at_poll_before = cache.reading.live;
  set_levels(domain, in_ledger ? 0 : reading.live, in_ledger ? 0 : reading.reserved);
  cache.reading.allocator = reading.allocator;
  cache.reading.limit = reading.limit;
}

// A step's temporary buffers are gone by the time of a poll, and show only in a peak that is never reset.
void DeviceMemory::report_pool_peak(Domain domain, int64_t peak) {
  Cache& cache = cache_of(domain);
  if (cache.sampler || cache.reading.live == 0) return;
  if (peak > std::exchange(cache.polled_peak, peak)) {
    cache.temporaries = std::max<int64_t>(peak - cache.reading.live, 0);
  } else if (cache.live_at_poll_before + cache.temporaries > peak) {
    cache.temporaries = 0;  // they would have set a new peak, so they were no step's
  }
}

int64_t DeviceMemory::reserved_by_driver(Domain domain) const {
  int64_t reserved = 0;
  for (const auto& [handle, pool] : driver_pools_) reserved += pool.domain == domain ? pool.reserved : 0;
  return reserved;
}

bool DeviceMemory::note_driver_pool(uint64_t pool, Domain domain, double seconds) {
  // A pool shrinks unseen, when a stream is synchronised.
  constexpr double kSecondsUntilStale = 0.25;
  DriverPool& known = driver_pools_.try_emplace(pool, DriverPool{domain}).first->second;
  if (seconds - known.read_at < kSecondsUntilStale && ledger_.pooled(domain) <= reserved_by_driver(domain))
    return false;
  known.read_at = seconds;
  return true;
}

void DeviceMemory::set_driver_pool_size(uint64_t pool, int64_t reserved) {
  if (const auto known = driver_pools_.find(pool); known != driver_pools_.end())
    known->second.reserved = reserved;
}

std::vector<uint64_t> DeviceMemory::driver_pools(Domain domain) const {
  std::vector<uint64_t> found;
  for (const auto& [handle, pool] : driver_pools_) {
    if (pool.domain == domain) found.push_back(handle);
  }
  return found;
}

DeviceTotals DeviceMemory::totals(Domain domain) const {
  DeviceUsage usage{.live = live_bytes(domain),
                    .driver_pools = std::max<int64_t>(reserved_by_driver(domain) - ledger_.pooled(domain), 0),
                    .managed = ledger_.total(domain, DeviceLedger::Use::kManaged)};
  const Cache* cache = caches_[domain.index()].get();
  if (cache == nullptr) return {usage};
  const CacheSegments::Totals& segments = cache->segments.totals();
  usage.reusable = segments.reusable + cache->idle_unplaced;
  usage.stranded = segments.stranded;
  usage.private_pools = segments.private_pools;
  usage.unmapped = segments.unmapped;
  return {usage,
          cache->reading,
          segments.reusable,
          cache->stranded.value(),
          cache->private_pools.value(),
          cache->temporaries};
}

std::optional<LineId> DeviceMemory::line_growing_cache(Domain domain) const {
  return caches_[domain.index()] ? caches_[domain.index()]->growing_line : std::nullopt;
}

void DeviceMemory::observe(Observation& observation) {
  has_steps_ = has_steps_ || observation.at_step;
  for (DomainLevel& level : observation.domains) {
    if (!reports_tensors(level.domain)) continue;
    Cache& cache = cache_of(level.domain);
    if (observation.at_step || !has_steps_) {
      cache.sampler->end_step();
      cache.stranded.end_step(cache.segments.totals().stranded);
      cache.private_pools.end_step(cache.segments.totals().private_pools);
    }
    level.idle_floor = cache.stranded.value();
  }
}

void DeviceMemory::clear() {
  ledger_.clear();
  for (int index = 0; index < Domain::kCount; ++index) {
    if (!caches_[index]) continue;
    has_inherited_cache_ = has_inherited_cache_ || caches_[index]->sampler;
    for (const auto& [address, charge] : caches_[index]->attributed) sites_.remove_share(charge);
    sites_.shift_total(Domain::from_index(index), -caches_[index]->counted);
    caches_[index].reset();
  }
  driver_pools_.clear();
  peaks_ = {};
}

}  // namespace memvigil
