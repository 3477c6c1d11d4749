#pragma once

#include <cstdint>

namespace memvigil {

// Bytes that malloc holds but has not handed out. glibc walks its free lists for this, with its locks
// held, so ask seldom.
int64_t read_allocator_free_bytes();

bool allocator_is_glibc();

}  // namespace memvigil
