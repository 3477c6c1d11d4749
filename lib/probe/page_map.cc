#include "probe/page_map.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>

namespace memvigil {

PageMap::PageMap() : file_("/proc/thread-self/pagemap", O_RDONLY) {}

PageShares PageMap::shares_of(uintptr_t address, int64_t size) const {
  constexpr uint64_t kPresentOrSwapped = uint64_t{3} << 62;
  constexpr uint64_t kExclusive = uint64_t{1} << 56;
  constexpr size_t kMostParts = 4096;
  std::array<uint64_t, 64> entries{};

  const size_t page_size = getpagesize();
  const size_t first = address / page_size;
  const size_t end = (address + size - 1) / page_size + 1;
  double seen = 0;
  PageShares pages;
  for (size_t page = first; page < end; page += std::max(entries.size(), (end - first) / kMostParts)) {
    const size_t wanted = std::min(entries.size(), end - page) * sizeof(uint64_t);
    const size_t count = file_.read_at(page * sizeof(uint64_t), entries.data(), wanted) / sizeof(uint64_t);
    for (const uint64_t entry : std::span(entries).first(count)) {
      ++seen;
      pages.resident += (entry & kPresentOrSwapped) != 0 ? 1 : 0;
      pages.exclusive += (entry & kExclusive) != 0 ? 1 : 0;
    }
  }
  return seen == 0 ? pages : PageShares{pages.resident / seen, pages.exclusive / seen};
}

}  // namespace memvigil
