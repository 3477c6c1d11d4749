#include "report/finding_groups.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>

#include "alert/cures/cure.h"
#include "alert/ranks.h"
#include "alert/wording.h"
#include "base/text.h"
#include "base/units.h"
#include "detect/wait_reason.h"
#include "record/fold.h"

namespace memvigil {
namespace {

constexpr double kOddRateFactor = 2;

// What ended the job comes before what might have. A forecast follows the leak that explains it.
int urgency_of(Kind kind) {
  constexpr std::array kOrder{Kind::kKilled, Kind::kOversized, Kind::kAllocFailed, Kind::kStall,
                              Kind::kLeak,   Kind::kOverLimit, Kind::kOomForecast};
  return static_cast<int>(kOrder.end() - std::ranges::find(kOrder, kind));
}

double rate_of(const Finding& finding) {
  return finding.bytes_per_step.value_or(finding.bytes_per_second.value_or(0));
}

std::string who_has(const FindingGroup& group) {
  const FindingGroup::Member& worst = group.members.front();
  if (!worst.finding->ranks_at_line.empty()) return printable(worst.finding->ranks_at_line);
  std::set<const ProcessRecord*> processes;
  for (const FindingGroup::Member& member : group.members) processes.insert(member.process);
  if (processes.size() == 1 && worst.process->identity.folded == 0) {
    return describe_process(worst.process->identity, worst.process->progress.label);
  }
  if (!worst.summary->workers) {
    return group.ranks.size() > 1 ? describe_ranks(group.ranks) : cat(processes.size(), " processes");
  }
  if (group.ranks.size() > 1)
    return cat(printable(worker_kind(worst.process->progress.label)), "s of ", describe_ranks(group.ranks));
  return cat(printable(worker_kind(worst.process->progress.label)), "s of ",
             group.ranks.empty() ? cat("pid ", worst.process->identity.ppid) : describe_ranks(group.ranks));
}

// The ranks whose rate stands far above the median.
std::string odd_by_rate(const FindingGroup& group) {
  std::map<int, double> by_rank;
  for (const auto& [summary, process, finding] : group.members) {
    if (process->identity.rank && finding->kind == Kind::kLeak)
      by_rank.try_emplace(*process->identity.rank, rate_of(*finding));
  }
  std::vector<double> rates;
  rates.reserve(by_rank.size());
  for (const auto& [rank, rate] : by_rank) rates.push_back(rate);
  if (rates.size() < 2) return "";
  std::ranges::sort(rates);
  const double median = rates[(rates.size() - 1) / 2];
  std::set<int> fast;
  for (const auto& [rank, rate] : by_rank) {
    if (median >= 1 && rate >= kOddRateFactor * median) fast.insert(rank);
  }
  if (fast.empty()) return "";
  return cat(describe_ranks(fast), fast.size() == 1 ? " grows " : " grow up to ",
             format_fixed(rates.back() / median, 1), " times as fast as the median rank");
}

// It names the odd rank itself, whichever ranks have raised it.
bool tells_of_calls(const Finding& finding) {
  return std::ranges::count(finding.notes, "call", &Note::label) > 0;
}

// The few ranks that have the finding, or the few that lack it.
std::string odd_by_presence(const FindingGroup& group, const std::set<int>& all_ranks) {
  std::set<int> lacking;
  std::ranges::set_difference(all_ranks, group.ranks, std::inserter(lacking, lacking.end()));
  // One process speaks for each host, so a forecast on few ranks is no oddity.
  if (lacking.empty() || group.ranks.empty() || group.worst().kind == Kind::kOomForecast ||
      group.worst().kind == Kind::kOverLimit || tells_of_calls(group.worst()))
    return "";
  const bool stall = group.worst().kind == Kind::kStall;
  // Of two ranks neither is the odd one, and the stages of a pipeline each have their own lines.
  if (stall && (all_ranks.size() <= 2 || is_point_to_point(group.worst().stack))) return "";
  const size_t few = std::max<size_t>(all_ranks.size() / 4, 1);
  if (group.ranks.size() <= few) {
    return cat("only ", describe_ranks(group.ranks), " of ", all_ranks.size(), " ranks",
               stall ? " stopped at this line" : "");
  }
  if (lacking.size() > few) return "";
  return cat("every rank but ", describe_ranks(lacking), stall ? " waits here" : "");
}

// Whether the less urgent finding only led up to the other, or followed from it.
bool is_part_of(const Finding& part, const Finding& whole) {
  const bool is_same_line = part.blame && whole.blame && is_same_place(*part.blame, *whole.blame);
  // A kill has a line or a class only if memory was its cause.
  const bool is_fatal = whole.kind == Kind::kKilled && (whole.blame || whole.leak_class);
  const bool is_too_large = whole.leak_class == LeakClass::kDoesNotFit;
  const bool shares_limit = counts_against(part.domain, whole.domain) ||
                            counts_against(whole.domain, part.domain) ||
                            (part.domain.is_device() && whole.domain.is_device());
  if (!whole.is_active_alert() || !part.active || !shares_limit) return false;
  switch (part.kind) {
    case Kind::kStall:
      return !part.incident.empty() && part.incident == whole.incident;
    case Kind::kKilled:
      return is_fatal;
    case Kind::kOversized:
    case Kind::kAllocFailed:
      return is_fatal && is_same_line;
    case Kind::kLeak:
      // A request that dwarfs a leak would have failed without it.
      return (is_fatal || (whole.kind == Kind::kAllocFailed && whole.bytes < part.bytes)) &&
             (is_same_line || (!is_too_large && !part.is_note()));
    case Kind::kOverLimit:
    case Kind::kOomForecast:
      return is_fatal || whole.kind == Kind::kAllocFailed || whole.kind == Kind::kOverLimit ||
             (whole.kind == Kind::kLeak && part.leak_class != LeakClass::kDoesNotFit);
    default:
      return false;
  }
}

}  // namespace

std::string FindingGroup::heading() const {
  const char* state =
      worst().is_note() ? (active() ? " (note)" : " (note, ended)") : (active() ? "" : " (ended)");
  return cat(name_of(worst().kind), state);
}

std::string FindingGroup::title() const {
  const Finding& finding = worst();
  const std::string_view kind = name_of(finding.kind);
  if (finding.blame) return cat(kind, " at ", describe_frame(*finding.blame));
  // These have a domain even when memory is not the cause.
  if (finding.kind == Kind::kKilled || finding.kind == Kind::kStall) return std::string(kind);
  return cat(kind, " in ", finding.domain.name(), finding.domain.counts_items() ? "" : " memory");
}

Finding FindingGroup::annotated() const {
  Finding finding = worst();
  if (!odd.empty()) finding.notes.push_back({"odd", odd});
  for (const FindingGroup* part : parts) {
    const Finding& other = part->worst();
    finding.notes.push_back({part == parts.front() ? "with" : "", cat(part->title(), ": ", other.message)});
    if (other.kind != Kind::kLeak || finding.leak_class == LeakClass::kDoesNotFit) continue;
    if (finding.holder.empty()) finding.holder = other.holder;
    if (finding.advice.empty()) share_cure(finding, other);
  }
  return finding;
}

std::vector<FindingGroup> group_findings(const std::vector<ProcessSummary>& summaries) {
  std::map<std::pair<bool, std::string>, FindingGroup> by_key;
  std::set<int> all_ranks;
  for (const ProcessSummary& summary : summaries) {
    for (const ProcessRecord* process : summary.members) {
      if (process->identity.rank) all_ranks.insert(*process->identity.rank);
      for (const Finding& finding : process->findings) {
        FindingGroup& group = by_key[{summary.workers, likeness_of(finding)}];
        group.members.push_back({&summary, process, &finding});
        if (process->identity.rank) group.ranks.insert(*process->identity.rank);
      }
    }
  }
  std::vector<FindingGroup> groups;
  for (auto& [key, group] : by_key) {
    std::ranges::stable_sort(group.members, std::greater(), [](const FindingGroup::Member& member) {
      // Of deaths that nothing explains, the first counts.
      const bool is_bare_death =
          member.finding->kind == Kind::kKilled && !member.finding->blame && !member.finding->leak_class;
      return std::tuple(member.finding->is_active_alert(), member.finding->active, !member.finding->is_note(),
                        is_bare_death ? -last_sign_of_life(*member.process) : 0, rate_of(*member.finding),
                        member.finding->bytes);
    });
    group.who = who_has(group);
    const std::string by_presence = odd_by_presence(group, all_ranks);
    const std::string by_rate = odd_by_rate(group);
    group.odd = cat(by_presence, by_presence.empty() || by_rate.empty() ? "" : "; ", by_rate);
    groups.push_back(std::move(group));
  }
  std::ranges::stable_sort(groups, std::greater(), [](const FindingGroup& group) {
    const Finding& worst = group.worst();
    // In a stall, the fewest ranks are the ones that the rest wait for.
    const ptrdiff_t rarity = worst.kind == Kind::kStall ? -std::ssize(group.ranks) : 0;
    return std::tuple(worst.is_active_alert(), worst.active, !worst.is_note(), urgency_of(worst.kind), rarity,
                      worst.bytes);
  });
  return groups;
}

std::vector<FindingGroup> gather_incidents(const std::vector<FindingGroup>& groups) {
  std::vector<FindingGroup> incidents;
  for (const FindingGroup& group : groups) {
    const auto whole = std::ranges::find_if(
        incidents, [&](const FindingGroup& incident) { return is_part_of(group.worst(), incident.worst()); });
    if (whole == incidents.end()) {
      incidents.push_back(group);
    } else {
      whole->parts.push_back(&group);
    }
  }
  return incidents;
}

}  // namespace memvigil
