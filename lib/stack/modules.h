#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace memvigil {

// The executable part of a loaded binary.
struct Module {
  std::string path;
  uintptr_t start = 0;
  uintptr_t end = 0;
  uint64_t file_offset = 0;

  bool holds(uintptr_t address) const { return address >= start && address < end; }
  bool operator==(const Module&) const = default;
};

// From /proc, since the loader's lock may be held by a thread that is stuck.
std::vector<Module> read_loaded_modules();

// Counts the times that code was unloaded.
uint32_t module_generation();

// The module that held an address in that generation, if it has been unloaded since.
std::optional<Module> find_unloaded_module(uintptr_t address, uint32_t generation);

// Notes what a dlclose() within its lifetime unloads, so that older stacks keep their names.
class UnloadWatch {
 public:
  UnloadWatch();
  void finish();

 private:
  std::vector<Module> before_;
};

}  // namespace memvigil
