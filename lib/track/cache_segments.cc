#include "track/cache_segments.h"

#include <algorithm>

namespace memvigil {
namespace {

int64_t overlap(DeviceRange one, DeviceRange other) {
  return static_cast<int64_t>(std::min(one.end(), other.end()) - std::max(one.start, other.start));
}

}  // namespace

std::span<CacheSegments::Segment> CacheSegments::overlapping(DeviceRange range) {
  // Tensors often follow one another within a segment.
  const bool is_as_before = latest_ < segments_.size() &&
                            range.start - segments_[latest_].range.start < segments_[latest_].range.bytes;
  if (!is_as_before) {
    const auto is_below = [&](const Segment& segment) { return segment.range.end() <= range.start; };
    latest_ = std::ranges::partition_point(segments_, is_below) - segments_.begin();
  }
  const auto first = segments_.begin() + static_cast<ptrdiff_t>(latest_);
  auto last = first;
  while (last != segments_.end() && last->range.start < range.end()) ++last;
  return {first, last};
}

void CacheSegments::count(const Segment& segment, int64_t sign) {
  totals_.size += sign * static_cast<int64_t>(segment.range.bytes);
  count_use(segment, sign);
}

void CacheSegments::count_use(const Segment& segment, int64_t sign) {
  const auto size = static_cast<int64_t>(segment.range.bytes);
  const bool is_empty = segment.in_use == 0;
  totals_.in_use += sign * segment.in_use;
  if (!segment.is_mapped) {
    totals_.unmapped += sign * segment.in_use;
    if (is_empty) totals_.unmapped_and_empty += sign * size;
    return;
  }
  int64_t& idle = segment.is_private ? totals_.private_pools : is_empty ? totals_.reusable : totals_.stranded;
  idle += sign * (size - segment.in_use);
}

uint64_t CacheSegments::fill(DeviceRange tensor, int sign) {
  uint64_t covered = 0;
  for (Segment& segment : overlapping(tensor)) {
    const int64_t part = overlap(segment.range, tensor);
    count_use(segment, -1);
    segment.in_use =
        std::clamp<int64_t>(segment.in_use + sign * part, 0, static_cast<int64_t>(segment.range.bytes));
    count_use(segment, 1);
    covered += part;
  }
  return covered;
}

void CacheSegments::add(DeviceRange segment, DeviceRange tensor, bool is_private) {
  if (!overlapping(segment).empty()) return;
  const auto place = std::ranges::partition_point(
      segments_, [&](const Segment& other) { return other.range.start < segment.start; });
  count(*segments_.insert(place, {segment, overlap(segment, tensor), is_private}), 1);
}

void CacheSegments::remove(DeviceRange range) {
  const std::span<Segment> gone = overlapping(range);
  for (const Segment& segment : gone) count(segment, -1);
  const auto first = segments_.begin() + (gone.data() - segments_.data());
  segments_.erase(first, first + std::ssize(gone));
}

bool CacheSegments::set_mapped(DeviceRange range, bool is_mapped) {
  const std::span<Segment> changed = overlapping(range);
  for (Segment& segment : changed) {
    count(segment, -1);
    segment.is_mapped = is_mapped;
    count(segment, 1);
  }
  return !changed.empty();
}

[[gnu::noinline]] void CacheSegments::remove_unmapped(DeviceRange range) {
  if (totals_.unmapped_and_empty == 0) return;
  std::erase_if(segments_, [&](const Segment& segment) {
    const bool is_gone =
        !segment.is_mapped && segment.in_use == 0 && segment.range.start - range.start < range.bytes;
    if (is_gone) count(segment, -1);
    return is_gone;
  });
}

}  // namespace memvigil
