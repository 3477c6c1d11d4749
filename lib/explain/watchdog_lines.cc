#include "explain/watchdog_lines.h"

#include <algorithm>
#include <vector>

#include "alert/collective_words.h"
#include "alert/ranks.h"
#include "base/text.h"
#include "base/units.h"
#include "explain/fields.h"

namespace memvigil {
namespace {

constexpr size_t kMostWorks = 64;
constexpr size_t kShownWorks = 4;
constexpr int kMostRanks = 1 << 20;

// "_ALLGATHER_BASE" is PyTorch's all_gather.
std::string operation_named(std::string_view type) {
  std::string name = lowercase(type.substr(type.starts_with('_') ? 1 : 0));
  if (name.ends_with("_base")) name.resize(name.size() - 5);
  if (name.starts_with("alltoall")) return "all_to_all";
  return name.starts_with("all") && !name.starts_with("all_") ? name.insert(3, "_") : name;
}

}  // namespace

void WatchdogLines::take(std::string_view line, std::optional<int> rank) {
  const auto number = number_after(line, kPhrase);
  if (!number) return;
  // The prefix has the global rank, and the message that within the group.
  const int64_t own = rank ? *rank : number_after(line, "Rank ").value_or(-1);
  timeout_milliseconds_ = number_after(line, "Timeout(ms)=").value_or(0);
  const Work work{*number, operation_named(text_between(line, "OpType=", ",")),
                  number_after(line, "NumelIn=").value_or(0)};
  // A rank's first is the one that hung. Its exception repeats that.
  if (own >= 0 && own < kMostRanks && ranks_by_work_.size() < kMostWorks &&
      ranks_.insert(static_cast<int>(own)).second)
    ranks_by_work_[work].insert(static_cast<int>(own));
}

void WatchdogLines::describe(Failure& failure) const {
  if (ranks_by_work_.empty()) return;
  if (timeout_milliseconds_ > 0)
    failure.message += cat(" after ", format_seconds(static_cast<double>(timeout_milliseconds_) / 1000));
  std::vector<std::pair<Work, std::set<int>>> camps(ranks_by_work_.begin(), ranks_by_work_.end());
  std::ranges::stable_sort(camps, {}, [](const auto& camp) { return camp.second.size(); });
  const Work& first = camps.front().first;
  const bool is_one_number =
      std::ranges::all_of(camps, [&](const auto& camp) { return camp.first.number == first.number; });
  // Sends and receives are counted apart, and an all_to_all rightly differs in size.
  const auto is_collective = [](const Work& work) {
    return work.operation != "send" && work.operation != "recv" && work.operation != "coalesced";
  };
  const bool disagree = is_one_number && std::ranges::any_of(camps, [&](const auto& camp) {
                          const Work& work = camp.first;
                          return is_collective(work) && is_collective(first) &&
                                 (work.operation != first.operation ||
                                  (work.elements != first.elements && work.operation != "all_to_all"));
                        });
  if (disagree) failure.message += cat(": ranks disagree at collective ", first.number);
  failure.evidence.stall.ranks_disagree = disagree;
  for (size_t index = 0; index < std::min(camps.size(), kShownWorks); ++index) {
    const auto& [work, ranks] = camps[index];
    failure.notes.push_back(
        {"call", cat(describe_ranks(ranks), ": ", describe_collective(work.operation, work.elements, ""),
                     disagree ? "" : cat(", as collective ", work.number))});
  }
  if (camps.size() > kShownWorks)
    failure.notes.push_back({"", cat("and ", camps.size() - kShownWorks, " more")});
  if (camps.size() == 2 && camps[0].second.size() < camps[1].second.size())
    failure.notes.push_back({"odd", describe_ranks(camps[0].second)});
  std::set<int> silent;
  for (int rank = 0; rank < *ranks_.rbegin(); ++rank) {
    if (!ranks_.contains(rank)) silent.insert(rank);
  }
  if (!silent.empty() && silent.size() < ranks_.size())
    failure.notes.push_back({"none", cat("this log has no timeout from ", describe_ranks(silent),
                                         ". A rank that never made the call has none")});
}

}  // namespace memvigil
