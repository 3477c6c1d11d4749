#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/files.h"
#include "probe/page_map.h"

namespace memvigil {

// Reads this process's pages, and faults none in. It goes through /proc, since process_vm_readv() would copy
// each page that a fork has left shared. For a thread with descriptors of its own.
class OwnMemory {
 public:
  // Its thread may be replaced between two pieces of work, and the descriptors with it.
  bool open();
  void close();

  // The first run of private, resident pages within the range, of at most `most` bytes. Its size is 0 if
  // there is none so far, and then it starts where to look on.
  AddressRange next_resident(AddressRange range, int64_t most);
  // Whether a page that was passed over may hold anything.
  bool has_met_swap() const { return has_met_swap_; }

  // Within a run that next_resident() gave.
  bool read_run(uintptr_t address, std::span<uint64_t> words) const;
  // Anywhere. False unless all of it is resident.
  bool read(uintptr_t address, std::span<uint64_t> words) const;
  std::optional<uint64_t> word_at(uintptr_t address) const;

 private:
  size_t read_entries(uintptr_t address, std::span<uint64_t> entries) const;

  std::optional<File> memory_;
  std::optional<File> page_map_;
  bool has_met_swap_ = false;
};

}  // namespace memvigil
