// Frees a block of its dependency's allocator, by a call that is bound only then.

#include <cstdlib>

extern "C" void* make_private_block();

extern "C" void use_private_block() { std::free(make_private_block()); }
