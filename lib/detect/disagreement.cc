#include "detect/disagreement.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/text.h"

namespace memvigil {
namespace {

struct Member {
  const ProcessView* view;
  const CollectiveLog* log;
};
using Members = std::vector<Member>;
using Likeness = bool (*)(const CollectiveCall&, const CollectiveCall&);

std::map<std::string, Members> by_group(const std::vector<const ProcessView*>& ranks) {
  std::map<std::string, Members> groups;
  for (const ProcessView* view : ranks) {
    for (const CollectiveLog& log : view->collectives) groups[log.group].push_back({view, &log});
  }
  return groups;
}

bool is_same_line(const CollectiveCall& one, const CollectiveCall& other) {
  return std::ranges::equal(one.stack, other.stack, is_same_place);
}

// Whether the two can meet. In some operations each rank rightly gives another amount.
bool fit_together(const CollectiveCall& one, const CollectiveCall& other) {
  const bool may_differ = contains(one.operation, "all_to_all") || contains(one.operation, "alltoall") ||
                          contains(one.operation, "sparse") || one.operation == "scatter";
  return one.operation == other.operation &&
         (may_differ || (one.elements == other.elements && one.type == other.type));
}

bool is_same_call(const CollectiveCall& one, const CollectiveCall& other) {
  return fit_together(one, other) && is_same_line(one, other);
}

void join_camp(std::vector<Camp>& camps, const Member& member, int64_t number, Likeness alike) {
  const CollectiveCall* call = member.log->call(number);
  if (call == nullptr) return;
  auto camp = std::ranges::find_if(camps, [&](const Camp& known) {
    return known.log->group == member.log->group && known.number == number && alike(known.call(), *call);
  });
  if (camp == camps.end()) camp = camps.insert(camp, {{}, member.view, member.log, number});
  camp->ranks.insert(member.view->rank.value_or(0));
}

std::vector<Camp> camps_at(const Members& members, int64_t number, Likeness alike) {
  std::vector<Camp> camps;
  for (const Member& member : members) join_camp(camps, member, number, alike);
  return camps;
}

// As in `if rank == 0: broadcast(x) else: broadcast(y)`, which is meant to meet.
bool are_arms_of_one_test(const std::vector<Camp>& camps) {
  return std::ranges::any_of(camps[0].call().branches, [&](const Branch& one) {
    return std::ranges::any_of(camps[1].call().branches, [&](const Branch& other) {
      return is_same_place(one.test, other.test) && one.is_else != other.is_else;
    });
  });
}

// Calls of one size meet even if they come from different lines, so ranks may be out of step long before one
// hangs. Ranks that never share a line, as the stages of a pipeline, have no such start.
int64_t start_of_drift(const Members& members, int64_t hung) {
  for (int64_t number = hung - 1;; --number) {
    if (std::ranges::any_of(members, [&](const Member& one) { return one.log->call(number) == nullptr; }))
      return hung;
    const std::vector<Camp> camps = camps_at(members, number, is_same_line);
    if (camps.size() == 1 || are_arms_of_one_test(camps)) return number + 1;
  }
}

// Nothing before the first unfinished call can have done harm by itself.
std::optional<int64_t> find_divergence(const Members& members) {
  int64_t unfinished = INT64_MAX;
  int64_t last = 0;
  for (const Member& member : members) {
    if (member.log->call(member.log->unfinished) != nullptr)
      unfinished = std::min(unfinished, member.log->unfinished);
    last = std::max(last, member.log->last);
  }
  if (unfinished > last) return std::nullopt;
  for (int64_t number = unfinished; number <= last; ++number) {
    const std::vector<Camp> camps = camps_at(members, number, fit_together);
    if (camps.empty()) break;
    if (camps.size() > 1) return start_of_drift(members, number);
  }
  // A rank that has skipped a call is one short at the end. One call from another line proves little.
  constexpr int64_t kLeastDrift = 3;
  const int64_t start = start_of_drift(members, unfinished);
  return unfinished - start >= kLeastDrift ? std::optional(start) : std::nullopt;
}

const CollectiveLog* awaited_log(const ProcessView& view) {
  const auto log = std::ranges::find_if(
      view.collectives, [](const CollectiveLog& one) { return one.call(one.unfinished) != nullptr; });
  return log == view.collectives.end() ? nullptr : &*log;
}

// Every rank waits, and some for a rank that waits in another group.
std::vector<Camp> camps_across_groups(const std::vector<const ProcessView*>& ranks) {
  std::vector<Camp> camps;
  for (const ProcessView* view : ranks) {
    const CollectiveLog* log = awaited_log(*view);
    if (log == nullptr) return {};
    join_camp(camps, {view, log}, log->unfinished, fit_together);
  }
  const bool all_lack_some = std::ranges::all_of(
      camps, [&](const Camp& camp) { return find_shortfall(*camp.view, ranks).has_value(); });
  return all_lack_some ? camps : std::vector<Camp>();
}

Disagreement with_odd_camp_first(Disagreement::Over over, std::vector<Camp> camps) {
  for (Camp& camp : camps) {
    std::ranges::copy_if(camp.call().branches, std::back_inserter(camp.own_branches),
                         [&](const Branch& branch) {
                           return std::ranges::none_of(camps, [&](const Camp& other) {
                             return &other != &camp && std::ranges::count(other.call().branches, branch) > 0;
                           });
                         });
  }
  std::ranges::stable_sort(camps, {}, [](const Camp& camp) {
    return std::tuple(camp.call().stack.empty(), camp.view->threads.front().handling.empty(),
                      camp.own_branches.empty(), camp.ranks.size(),
                      camp.view->in_training_loop.value_or(true), *camp.ranks.begin());
  });
  return {over, std::move(camps)};
}

}  // namespace

std::optional<Disagreement> find_disagreement(const std::vector<const ProcessView*>& ranks) {
  for (const auto& [group, members] : by_group(ranks)) {
    const auto number = find_divergence(members);
    if (!number) continue;
    std::vector<Camp> camps = camps_at(members, *number, is_same_call);
    const bool is_one_call = std::ranges::all_of(camps, [&](const Camp& camp) {
      return camp.call().operation == camps[0].call().operation && is_same_line(camp.call(), camps[0].call());
    });
    Disagreement found = with_odd_camp_first(
        is_one_call ? Disagreement::Over::kSize : Disagreement::Over::kCall, std::move(camps));
    for (const Member& member : members) {
      if (member.log->last < *number) found.behind.push_back(member.view);
    }
    found.may_be_order = !is_one_call && are_arms_of_one_test(found.camps);
    return found;
  }
  std::vector<Camp> camps = camps_across_groups(ranks);
  if (camps.size() < 2) return std::nullopt;
  return with_odd_camp_first(Disagreement::Over::kGroup, std::move(camps));
}

std::optional<Shortfall> find_shortfall(const ProcessView& waiter,
                                        const std::vector<const ProcessView*>& ranks) {
  const CollectiveLog* log = awaited_log(waiter);
  if (log == nullptr) return std::nullopt;
  Shortfall shortfall{{{}, &waiter, log, log->unfinished}};
  for (const ProcessView* view : ranks) {
    const int rank = view->rank.value_or(0);
    const auto theirs = std::ranges::find(view->collectives, log->group, &CollectiveLog::group);
    if (theirs != view->collectives.end()) {
      (theirs->last >= log->unfinished ? shortfall.waiting.ranks : shortfall.lacking).insert(rank);
    } else if (!view->collectives.empty() && log->unfinished == 1 &&
               (log->is_default || std::ranges::count(log->ranks, rank) > 0)) {
      shortfall.lacking.insert(rank);
    }
  }
  return shortfall.lacking.empty() ? std::nullopt : std::optional(shortfall);
}

}  // namespace memvigil
