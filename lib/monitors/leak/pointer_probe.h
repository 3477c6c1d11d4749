#pragma once

#include <map>
#include <memory>
#include <set>

#include "holders/pointer_search.h"
#include "monitors/live_growth.h"
#include "runtime/async_result.h"
#include "track/heap_samples.h"

namespace memvigil {

// The watch thread's side of the search for pointers: it picks the blocks, keeps the search within its share
// of a core, and takes the answers to the findings.
class PointerProbe {
 public:
  PointerProbe(MonitorContext& context, LiveGrowth& growth) : context_(context), growth_(growth) {}

  // `leaks` are those that still lack a holder.
  void review(const std::vector<Finding>& leaks);
  // Waits a moment for a search that is under way.
  void conclude(const std::vector<Finding>& leaks);
  PythonOwner owner_of(const Finding& leak) { return inquiries_[leak.id].owner; }
  bool may_answer(const Finding& leak);

 private:
  struct Slice {
    std::vector<PointerSearch::Answer> answers;
    double cpu_seconds = 0;
    bool is_over = false;
  };

  struct Inquiry {
    int searches = 0;
    uint64_t bytes_at_search = 0;
    PythonOwner owner;
  };

  bool is_due(const Finding& leak);
  void begin(const std::vector<Finding>& leaks);
  void send_slice(double seconds);
  void collect();
  std::optional<Frame> container_of(const PointerSearch::Answer& answer);

  MonitorContext& context_;
  LiveGrowth& growth_;
  std::map<std::string, Inquiry> inquiries_;
  std::set<uintptr_t> earlier_blocks_;  // only those that stay are leaked
  std::optional<Moment> listed_;
  std::set<std::string> asked_;
  std::shared_ptr<PointerSearch> search_;
  AsyncResult<Slice> slice_;
  WorkQueue queue_{"memvigil-search", Descriptors::kOwn, 2};
  double credit_ = 0;  // seconds of CPU time
  double credited_at_ = 0;
};

}  // namespace memvigil
