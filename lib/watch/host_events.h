#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "track/site_table.h"

// What the host hooks tell of. None of these throws or changes errno.
namespace memvigil {

struct HeapRequest {
  size_t size = 0;
  int64_t weight = 0;  // 0 if it is no sample
  bool reported = false;
  bool refused = false;  // by the user's cap: it must fail, and not be forwarded
};

// Reports a request for host or pinned memory if it is oversized, and says so. Call within guarded().
bool report_if_beyond_host(Domain domain, size_t size);

// For a request that sample_is_due() has picked. An oversized one is reported here.
HeapRequest before_allocation(size_t size) noexcept;
// A null block means that memory ran out.
void after_allocation(const HeapRequest& request, const void* block) noexcept;
void before_free(const void* block) noexcept;

// The block's bytes stay on its site during realloc(), so that the site's floor does not dip.
std::optional<Charge> before_resize(const void* block) noexcept;
void after_resize(const void* block, const Charge& charge, bool still_live) noexcept;

// True once even a small request can fail, so that the hooks must look at every result.
bool small_requests_can_fail() noexcept;

struct MapRequest {
  size_t size = 0;
  int protection = 0;
  int flags = 0;
  int descriptor = -1;
  bool from_interpreter = false;  // called by CPython's own binary
};

// Reports a mapping that the user's cap forbids.
bool refuses_map(const MapRequest& request) noexcept;
// Returns whether it was reported as oversized.
bool before_map(const MapRequest& request) noexcept;
void after_map(const MapRequest& request, const void* result, bool reported) noexcept;
void before_unmap(const void* start, size_t size) noexcept;

// Returns the mapping's charge if it is tracked. Pass that on, whether or not mremap() succeeds.
std::optional<Charge> before_remap(const void* start, size_t size, size_t new_size) noexcept;
void after_remap(const Charge& charge, const void* start, size_t size) noexcept;

// A burst can kill within one step. When live bytes pass the last high by a good part of the headroom,
// the sites are recorded at once.
void set_burst_alarm(int64_t recorded_high, int64_t headroom);
void reset_burst_alarm();

}  // namespace memvigil
