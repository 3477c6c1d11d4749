#include "model/peak.h"

#include <algorithm>

namespace memvigil {

const Peak* tightest_peak(const std::vector<Peak>& peaks) {
  const auto tightest = std::ranges::max_element(peaks, {}, [](const Peak& peak) {
    return static_cast<double>(peak.bytes) /
           static_cast<double>(std::max<int64_t>(peak.room.value_or(INT64_MAX), 1));
  });
  return tightest == peaks.end() ? nullptr : &*tightest;
}

int64_t usable_room(const Peak& peak) {
  // Allocators round and fragment, and the kernel needs room for the pages of the job's libraries.
  const int64_t room = peak.room.value_or(peak.bytes);
  return room - room / 25;
}

std::optional<int64_t> largest_batch(const Peak& peak) {
  if (!peak.cost || !peak.room || peak.cost->batch_bytes <= 0) return std::nullopt;
  const auto free = static_cast<double>(usable_room(peak) - peak.cost->fixed_bytes);
  const double batch =
      static_cast<double>(peak.cost->batch) * free / static_cast<double>(peak.cost->batch_bytes);
  return static_cast<int64_t>(std::clamp(batch, 0.0, 1e15));
}

}  // namespace memvigil
