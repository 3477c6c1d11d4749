#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace memvigil {

struct DeviceRange {
  uint64_t start = 0;
  uint64_t bytes = 0;

  uint64_t end() const { return start + bytes; }
};

// The pieces that a framework's cache has from the driver, and how full each is. Only an empty one can be
// given back. An expandable segment counts as one piece for each page.
class CacheSegments {
 public:
  struct Totals {
    int64_t size = 0;    // mapped or not
    int64_t in_use = 0;  // likewise
    int64_t reusable = 0;
    int64_t stranded = 0;
    int64_t private_pools = 0;
    int64_t unmapped = 0;  // of `in_use`
    int64_t unmapped_and_empty = 0;
  };

  // Returns whether known segments hold all of it.
  bool allocate(DeviceRange tensor) { return fill(tensor, 1) == tensor.bytes; }
  void free(DeviceRange tensor) { fill(tensor, -1); }

  // For a segment that is first seen under this tensor. One that is known already is left as it is.
  void add(DeviceRange segment, DeviceRange tensor, bool is_private);
  void remove(DeviceRange range);
  // Returns whether any segment lies there.
  bool set_mapped(DeviceRange range, bool is_mapped);
  // Only those that are empty too.
  void remove_unmapped(DeviceRange range = {0, UINT64_MAX});

  const Totals& totals() const { return totals_; }

 private:
  struct Segment {
    DeviceRange range;
    int64_t in_use = 0;
    bool is_private = false;
    bool is_mapped = true;
  };

  std::span<Segment> overlapping(DeviceRange range);
  uint64_t fill(DeviceRange tensor, int sign);
  void count(const Segment& segment, int64_t sign);
  void count_use(const Segment& segment, int64_t sign);

  std::vector<Segment> segments_;  // by address
  size_t latest_ = 0;              // where the last search ended
  Totals totals_;
};

}  // namespace memvigil
