// The heap walk with no allocator hooks, which cannot run under a sanitizer.
#include "monitors/leak/search_module.h"

extern "C" [[gnu::visibility("default")]] void* sanitized_module() {
  return memvigil::python::make_search_module();
}
