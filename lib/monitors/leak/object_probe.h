#pragma once

#include <cstdint>
#include <optional>

#include "intake/object_sampling.h"
#include "model/observation.h"
#include "track/site_table.h"

namespace memvigil {

// CPython maps an arena when its heap is fullest, which is often in a line that keeps nothing. So once
// arenas are known to leak, the objects themselves are sampled for a moment, as tracemalloc would.
class ObjectProbe {
 public:
  // False if the interpreter's allocator cannot be wrapped.
  bool start(double leaked_bytes_per_second, bool all_sizes);
  bool is_running() const { return samples_ != nullptr; }

  void observe(const Observation& observation);
  bool has_seen_enough() const;
  // The site whose objects grew most, if any did.
  std::optional<TracedSite> stop();

 private:
  ObjectSamples* samples_ = nullptr;
  int64_t interval_ = 0;
  std::optional<double> requested_at_;
  double waited_ = 0;
  std::optional<Observation> first_;
  bool has_baseline_ = false;
  int64_t steps_ = 0;
  double seconds_ = 0;
};

}  // namespace memvigil
