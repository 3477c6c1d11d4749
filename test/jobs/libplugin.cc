// C++ behind a C interface, to be loaded privately and unloaded again.
#include <cstddef>
#include <new>

namespace {

int handler_calls = 0;

}  // namespace

extern "C" char* plugin_allocate(size_t size) {
  char* block = new char[size];  // BLAME
  block[0] = 0;
  return block;
}

// Returns how often its own new_handler ran before its own bad_alloc was caught, or -1.
extern "C" int plugin_try(size_t size) {
  handler_calls = 0;
  std::set_new_handler([] {
    if (++handler_calls == 2) std::set_new_handler(nullptr);
  });
  try {
    delete[] plugin_allocate(size);
    return -1;
  } catch (const std::bad_alloc&) {
    return handler_calls;
  }
}
