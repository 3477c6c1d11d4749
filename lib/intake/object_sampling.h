#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "track/site_table.h"

// Samples CPython's objects by wrapping its allocator, as tracemalloc would. Only a thread that holds
// the GIL, if there is one, may change that allocator, so the job's threads put the wrapper on and take it
// off.
namespace memvigil {

struct ObjectSamples {
  SiteTable sites;  // use it under the tracker's lock
  std::unordered_map<const void*, Charge> live;
};

// Null if the allocator cannot be wrapped. The samples last until they are taken.
// Large objects come from malloc, and are left out, unless Python has a pool for `all_sizes`.
ObjectSamples* request_object_sampling(int64_t interval, bool all_sizes);
bool object_sampling_has_begun();
std::unique_ptr<ObjectSamples> end_object_sampling();

// For the job's threads, now and then. It costs one load unless sampling is wanted.
void serve_object_sampling();

}  // namespace memvigil
