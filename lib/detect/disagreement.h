#pragma once

#include <optional>
#include <set>
#include <vector>

#include "model/threads.h"

// Lines up the ranks' collectives, group by group. All pointers lead into the views.
namespace memvigil {

// Ranks that made the same call.
struct Camp {
  std::set<int> ranks;
  const ProcessView* view = nullptr;  // of the first of them
  const CollectiveLog* log = nullptr;
  int64_t number = 0;
  std::vector<Branch> own_branches;  // that no other camp has taken

  const CollectiveCall& call() const { return *log->call(number); }
};

struct Disagreement {
  enum class Over : uint8_t {
    kCall,   // at the same place in one group's order
    kSize,   // or type, of one and the same call
    kGroup,  // each camp waits in a group that another has yet to call
  };

  Over over = Over::kCall;
  std::vector<Camp> camps;                 // the odd one first
  std::vector<const ProcessView*> behind;  // members of the group that have made no such call yet
  bool may_be_order = false;  // each arm of one test has a call, so the test may only follow another order
};

// A call that has not ended, since some members of its group have not made it.
struct Shortfall {
  Camp waiting;
  std::set<int> lacking;
};

// `ranks` has one view for each rank that could be seen.
std::optional<Disagreement> find_disagreement(const std::vector<const ProcessView*>& ranks);
std::optional<Shortfall> find_shortfall(const ProcessView& waiter,
                                        const std::vector<const ProcessView*>& ranks);

}  // namespace memvigil
