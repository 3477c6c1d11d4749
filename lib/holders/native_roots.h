#pragma once

#include <optional>
#include <string>
#include <vector>

#include "holders/own_memory.h"

namespace memvigil {

// Where a program's variables are: its binaries' data, some threads' thread-locals, and the main stack.
class NativeRoots {
 public:
  enum class Storage : uint8_t { kGlobal, kThreadLocal, kStack, kIgnored };

  struct Area {
    AddressRange range;
    Storage storage = Storage::kIgnored;
    uintptr_t base = 0;  // from which its symbols count
    std::string binary;
  };

  // `threads` are pthread_t values. The main thread's need not be among them.
  NativeRoots(const OwnMemory& memory, const std::vector<WritableMapping>& mappings,
              std::vector<uintptr_t> threads);

  // False if a fork was under way.
  bool is_whole() const { return !areas_.empty(); }
  const Area* around(uintptr_t address) const;
  // The variable there, or empty text. It reads the binary.
  std::string symbol_at(uintptr_t address) const;

 private:
  std::vector<Area> areas_;  // by address
  Area main_arena_;
};

}  // namespace memvigil
