#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "probe/page_map.h"

namespace memvigil {

// Bytes that tcmalloc or jemalloc holds but has not handed out. Nothing for glibc's malloc: mallinfo2() walks
// its free lists with its locks held, which stops the job for a second when the heap is fragmented.
std::optional<int64_t> read_allocator_free_bytes();

// The mappings that look like glibc's heaps: the program break's, and the threads' arenas.
std::vector<AddressRange> find_glibc_heaps();

bool allocator_is_glibc();

}  // namespace memvigil
