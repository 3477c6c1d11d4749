#include "holders/own_memory.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace memvigil {
namespace {

constexpr uint64_t kPagePresent = uint64_t{1} << 63;
constexpr uint64_t kPageSwapped = uint64_t{1} << 62;
constexpr uint64_t kPageOfFile = uint64_t{1} << 61;

bool is_private_and_present(uint64_t entry) { return (entry & (kPagePresent | kPageOfFile)) == kPagePresent; }

}  // namespace

bool OwnMemory::open() {
  return memory_.emplace("/proc/thread-self/mem", O_RDONLY) &&
         page_map_.emplace("/proc/thread-self/pagemap", O_RDONLY);
}

void OwnMemory::close() {
  memory_.reset();
  page_map_.reset();
}

size_t OwnMemory::read_entries(uintptr_t address, std::span<uint64_t> entries) const {
  return page_map_ ? page_map_->read_at(address / getpagesize() * sizeof(uint64_t), entries.data(),
                                        entries.size_bytes())
                   : 0;
}

AddressRange OwnMemory::next_resident(AddressRange range, int64_t most) {
  const int64_t page = getpagesize();
  const auto look = [&](std::span<uint64_t> entries) -> AddressRange {
    entries = entries.first(std::min<size_t>(entries.size(), (range.size + page - 1) / page));
    read_entries(range.start, entries);
    const auto first = std::ranges::find_if(entries, is_private_and_present);
    const auto end = std::find_if_not(first, entries.end(), is_private_and_present);
    has_met_swap_ |=
        std::any_of(entries.begin(), first, [](uint64_t entry) { return (entry & kPageSwapped) != 0; });
    return {range.start + (first - entries.begin()) * page,
            std::min((end - first) * page, std::max(most, page))};
  };
  // Most runs begin at once, and a reservation may have none for terabytes.
  std::array<uint64_t, 4096> entries;
  const std::span near = std::span(entries).first(std::max<int64_t>(most / page, 1));
  std::ranges::fill(near, 0);
  if (const AddressRange run = look(near); run.size > 0) return run;
  entries.fill(0);
  return look(entries);
}

bool OwnMemory::read_run(uintptr_t address, std::span<uint64_t> words) const {
  return memory_ && memory_->read_at(address, words.data(), words.size_bytes()) == words.size_bytes();
}

bool OwnMemory::read(uintptr_t address, std::span<uint64_t> words) const {
  constexpr uintptr_t kLowestAddress = 1 << 16;
  const uintptr_t page = getpagesize();
  if (address < kLowestAddress || address >> 56 != 0) return false;
  for (uintptr_t number = address / page; number * page < address + words.size_bytes(); ++number) {
    uint64_t entry = 0;
    read_entries(number * page, {&entry, 1});
    if (!is_private_and_present(entry)) return false;
  }
  return read_run(address, words);
}

std::optional<uint64_t> OwnMemory::word_at(uintptr_t address) const {
  uint64_t word = 0;
  return read(address, {&word, 1}) ? std::optional(word) : std::nullopt;
}

}  // namespace memvigil
