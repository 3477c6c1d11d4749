#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace memvigil {

// Another process's mappings as they are now, and the symbols of its modules. All is read from its memory,
// since a file may have been replaced, or lie in another container.
class ProcessImage {
 public:
  struct Mapping {
    uint64_t start = 0;
    uint64_t end = 0;
    bool is_code = false;
    std::string path;
  };
  using PathFilter = std::function<bool(std::string_view path)>;

  explicit ProcessImage(int pid);

  // Empty where nothing is mapped.
  Mapping mapping_at(uint64_t address) const;
  // Shorter if not all of it can be read.
  std::string read(uint64_t address, size_t size) const;

  // These give zero if none of those modules has it.
  uint64_t find_symbol(const PathFilter& is_wanted, std::string_view name) const;
  uint64_t find_code(const PathFilter& is_wanted, std::string_view code) const;

  template <typename Value>
  Value value_at(uint64_t address) const {
    Value value{};
    memory_.read_at(address, &value, sizeof value);
    return value;
  }

 private:
  uint64_t find_symbol_in(uint64_t header_address, std::string_view name) const;

  File memory_;
  std::vector<Mapping> mappings_;
};

}  // namespace memvigil
