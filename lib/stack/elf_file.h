#pragma once

#include <elf.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"

namespace memvigil {

// Looks things up in a binary without mapping it or keeping an index: libtorch's would take 20 MiB.
// A missing or malformed file simply knows nothing.
class ElfFile {
 public:
  explicit ElfFile(const std::string& path);

  // The address that the file's own tables give to the byte at this offset.
  uint64_t address_of(uint64_t file_offset) const;

  // The mangled function at each of the sorted addresses, or empty text.
  std::vector<std::string> functions_at(std::span<const uint64_t> addresses) const;

  // The mangled variable around the address, or around that offset among its thread-locals.
  std::string variable_at(uint64_t address, bool is_thread_local) const;

  // An estimate, if it lies in a separate file.
  uint64_t debug_info_bytes() const;

 private:
  template <typename T>
  std::vector<T> read_array(uint64_t offset, size_t count) const;
  template <typename Visit>
  void visit_symbols(Visit visit) const;
  bool has_debug_file_for(const Elf64_Shdr& note) const;
  std::string read_string(const Elf64_Shdr& table, uint64_t offset) const;

  File file_;
  Elf64_Ehdr header_{};
  std::vector<Elf64_Phdr> segments_;
  std::vector<Elf64_Shdr> sections_;
};

}  // namespace memvigil
