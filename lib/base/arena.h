#pragma once

#include <cstddef>
#include <cstdint>

// memvigil's private heap. The linker sends every `new` and `malloc` of libmemvigil.so here, so its own
// work never touches the job's allocator, whose locks may be held and whose memory may be gone.
namespace memvigil::arena {

void* allocate(size_t size) noexcept;  // 16-byte aligned, or null
void* reallocate(void* block, size_t size) noexcept;
void release(void* block) noexcept;

// Of the page at that address. 0 unless a mapping of this heap begins there.
size_t size_of_own_mapping(uintptr_t address, uint64_t first_word, uint64_t second_word) noexcept;

void reset_after_fork() noexcept;

// mmap and munmap, unseen by any hook. Failure gives MAP_FAILED.
void* map_unhooked(void* address, size_t size, int protection, int flags, int descriptor,
                   long offset) noexcept;
int unmap_unhooked(void* address, size_t size) noexcept;

}  // namespace memvigil::arena
