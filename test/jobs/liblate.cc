// Preloaded, it brings memvigil in by dlopen(), as `import memvigil` does.
#include <dlfcn.h>

#include <cstdlib>

[[gnu::constructor]] static void load_memvigil() {
  if (dlopen(std::getenv("LATE_LIBRARY"), RTLD_NOW) == nullptr) std::abort();
}
