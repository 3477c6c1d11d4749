#include "probe/allocator.h"

#include <algorithm>
#include <bit>
#include <cstddef>

#include "base/files.h"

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

// Other allocators align their mappings too, but glibc begins one with its size and its writable size.
bool is_heap_of_arena(AddressRange range) {
  constexpr size_t kLargestHeap = 64 << 20;
  struct {
    void* arena;
    void* previous;
    size_t size;
    size_t writable_size;
  } head{};
  return range.start % kLargestHeap == 0 && PageMap().shares_of(range.start, 1).resident > 0 &&
         copy_safely(&head, std::bit_cast<const void*>(range.start), sizeof head) && head.size > 0 &&
         head.size <= head.writable_size &&
         head.writable_size == std::min(static_cast<size_t>(range.size), kLargestHeap);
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
  std::vector<AddressRange> heaps;
  for (const WritableMapping& mapping : read_writable_mappings("/proc/thread-self")) {
    if (mapping.name == "[heap]" || (mapping.name.empty() && is_heap_of_arena(mapping.range)))
      heaps.push_back(mapping.range);
  }
  return heaps;
}

}  // namespace memvigil
