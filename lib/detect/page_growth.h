#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "model/observation.h"

// Which of the job's large blocks take the pages, when the kernel's count grows and live bytes do not.
namespace memvigil {

// A buffer was asked for at its size, so it ends when it is full. A pool's owner hands it out in blocks that
// memvigil cannot see, and takes another when it is full.
struct BlockPages {
  uintptr_t address = 0;
  LineId line = 0;
  bool is_pool = false;
  double bytes = 0;
  double resident = 0;
  double gain = 0;  // since an earlier reading
};

struct PageGrowth {
  double grown = 0;              // the kernel's count, in all
  std::optional<double> gained;  // the same since the earlier reading, if there is one
};

struct FillingBuffers {
  const BlockPages* leader = nullptr;
  double to_come = 0;
};

// Whether pools, and lines whose buffers are not yet full, hold enough pages to be suspects.
bool has_room_to_watch(std::span<const BlockPages> blocks, double grown);
std::optional<FillingBuffers> find_filling_buffers(std::span<const BlockPages> blocks, PageGrowth growth);
// Null unless the pools can account for the growth.
const BlockPages* find_growing_pool(std::span<const BlockPages> blocks, PageGrowth growth);

}  // namespace memvigil
