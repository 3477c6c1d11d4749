#include <cstdint>
#include <cstdlib>
#include <iostream>

#include "targets.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view broken = memvigil::fuzz::FUZZ_TARGET({reinterpret_cast<const char*>(data), size});
  if (broken.empty()) return 0;
  std::cerr << "broken rule: " << broken << '\n';
  std::abort();
}
