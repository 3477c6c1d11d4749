#include "monitors/leak/touch_profile.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "probe/proc.h"
#include "stack/ownership.h"

namespace memvigil {

void TouchProfile::follow(std::vector<AddressRange> pool) {
  if (pool == pool_) return;
  pool_ = std::move(pool);
  pages_ = count_resident_pages(pool_);
}

// Only pages beyond the pool's high count, since it may give some back and take them again at every step.
int64_t TouchProfile::count_new_pages() {
  if (const int64_t faulted = read_own_faulted_bytes(); std::exchange(faulted_, faulted) == faulted) return 0;
  const int64_t pages = count_resident_pages(pool_);
  const int64_t beyond = pages - std::exchange(pages_, pages) - below_high_;
  below_high_ = std::max<int64_t>(-beyond, 0);
  return std::max<int64_t>(beyond, 0);
}

void TouchProfile::credit(int64_t pages_after) {
  // Pages on both sides of a sample show a line in the midst of writing, and not one that runs next to it.
  const auto pages =
      static_cast<double>(pages_before_ + pages_after + 4 * std::min(pages_before_, pages_after));
  for (PythonTrace& trace : traces_) {
    const auto [claim, index] = strongest_claim(trace);
    if (claim == Claim::kNone) continue;
    Line& line = lines_[{trace[index].place->file, trace[index].place->line}];
    ++line.samples;
    line.pages += pages;
    if (pages <= line.most_pages) continue;
    line.most_pages = pages;
    line.trace = std::move(trace);
  }
  pages_before_ = pages_after;
}

double TouchProfile::sample(double now) {
  constexpr size_t kMostThreads = 16;
  constexpr double kShortestPause = 0.001;
  constexpr double kSamplesAtFullPace = 3000;
  constexpr double kPauseOverCost = 5;
  if (now < due_) return due_ - now;
  const int64_t start = thread_cpu_nanoseconds();
  credit(count_new_pages());
  traces_.clear();
  const std::vector<ListedPythonThread> threads = list_python_threads();  // the oldest last
  for (const auto& listed : std::span(threads).last(std::min(threads.size(), kMostThreads)))
    traces_.push_back(reader_.read(listed.thread));
  const double cost = static_cast<double>(thread_cpu_nanoseconds() - start) * 1e-9;
  began_ = began_.value_or(now);
  const double pause =
      std::max({kShortestPause, (now - *began_) / kSamplesAtFullPace, kPauseOverCost * cost});
  due_ = now + pause;
  return pause;
}

// The most pages for each sample, and not in all: the line that waits has most of the samples.
PythonTrace TouchProfile::likeliest_trace() const {
  constexpr double kSamplesOfDoubt = 4;
  const auto best = std::ranges::max_element(lines_, {}, [](const auto& entry) {
    return entry.second.pages / (entry.second.samples + kSamplesOfDoubt);
  });
  return best == lines_.end() ? PythonTrace() : best->second.trace;
}

}  // namespace memvigil
