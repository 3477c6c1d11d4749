// An allocator that only a library opened with RTLD_DEEPBIND gets.

#include <array>
#include <cstddef>

namespace {

alignas(16) std::array<char, 4096> only_block;

}  // namespace

extern "C" void* malloc(size_t /*size*/) { return &only_block[16]; }
extern "C" void free(void* /*block*/) {}
extern "C" void* make_private_block() { return &only_block[16]; }
