#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "probe/page_map.h"
#include "stack/python_frames.h"

namespace memvigil {

// No call tells of a block within a private pool. But its pages come as they are first written, so this looks
// at them and at Python's threads about a thousand times a second, to see which line runs as they come.
class TouchProfile {
 public:
  // The profile goes on if the pool has been enlarged.
  void follow(std::vector<AddressRange> pool);
  // Takes a sample if one is due, and returns the seconds until the next.
  double sample(double now);
  // Empty if no line was seen.
  PythonTrace likeliest_trace() const;

 private:
  struct Line {
    double samples = 0;
    double pages = 0;  // gained just before and just after those samples
    double most_pages = 0;
    PythonTrace trace;  // at the sample with the most
  };

  int64_t count_new_pages();
  void credit(int64_t pages_after);

  std::vector<AddressRange> pool_;
  int64_t faulted_ = 0;
  int64_t pages_ = 0;
  int64_t below_high_ = 0;
  int64_t pages_before_ = 0;
  std::vector<PythonTrace> traces_;  // of the last sample
  std::map<std::pair<std::string, int>, Line> lines_;
  PythonTraceReader reader_;
  std::optional<double> began_;
  double due_ = 0;
};

}  // namespace memvigil
