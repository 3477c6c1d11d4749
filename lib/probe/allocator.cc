#include "probe/allocator.h"

#include <cstddef>

// Null unless the job runs over tcmalloc or jemalloc.
#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] int MallocExtension_GetNumericProperty(const char* property, size_t* value);
[[gnu::weak]] int mallctl(const char* name, void* value, size_t* size, void* new_value, size_t new_size);
}
#pragma GCC visibility pop

namespace memvigil {
namespace {

int64_t tcmalloc_figure(const char* property) {
  size_t value = 0;
  MallocExtension_GetNumericProperty(property, &value);
  return static_cast<int64_t>(value);
}

int64_t jemalloc_figure(const char* name) {
  size_t value = 0;
  size_t size = sizeof value;
  mallctl(name, &value, &size, nullptr, 0);
  return static_cast<int64_t>(value);
}

}  // namespace

bool allocator_is_glibc() { return MallocExtension_GetNumericProperty == nullptr && mallctl == nullptr; }

std::optional<int64_t> read_allocator_free_bytes() {
  if (MallocExtension_GetNumericProperty != nullptr) {
    return tcmalloc_figure("generic.total_physical_bytes") -
           tcmalloc_figure("generic.current_allocated_bytes");
  }
  if (mallctl != nullptr) {
    uint64_t epoch = 1;
    mallctl("epoch", nullptr, nullptr, &epoch, sizeof epoch);
    return jemalloc_figure("stats.resident") - jemalloc_figure("stats.allocated");
  }
  return std::nullopt;
}

std::vector<AddressRange> find_glibc_heaps() {
  constexpr uintptr_t kArenaAlignment = 64 << 20;
  std::vector<AddressRange> heaps;
  for (const WritableMapping& mapping : read_writable_mappings("/proc/thread-self")) {
    if (mapping.name == "[heap]" || (mapping.name.empty() && mapping.range.start % kArenaAlignment == 0))
      heaps.push_back(mapping.range);
  }
  return heaps;
}

}  // namespace memvigil
