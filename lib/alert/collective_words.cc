#include "alert/collective_words.h"

#include <algorithm>
#include <span>

#include "alert/names.h"
#include "alert/ranks.h"
#include "alert/thread_words.h"
#include "base/text.h"
#include "base/units.h"

namespace memvigil {
namespace {

constexpr size_t kMostCamps = 4;
constexpr size_t kMostTests = 3;

std::string describe_number(const Camp& camp) {
  const CollectiveLog& log = *camp.log;
  if (log.is_default) return cat("collective ", camp.number, " of the default group");
  const auto words = split(log.group, " ");  // back end, name, lowest rank
  return cat("collective ", camp.number, " of group ", words.size() > 1 ? words[1].substr(0, 8) : "",
             log.ranks.empty() ? "" : cat(" (", describe_ranks({log.ranks.begin(), log.ranks.end()}), ')'));
}

// The user's innermost line, and the one that called it if another camp has the same.
std::string describe_call_site(const Camp& camp, const std::vector<Camp>& camps) {
  const auto place = blame_of(camp.call().stack);
  if (!place) return ", from no Python line";
  std::string text = cat(" at ", describe_frame(*place));
  for (const Camp& other : camps) {
    const Stack& own = camp.call().stack;
    const Stack& theirs = other.call().stack;
    if (!is_same_place(*place, blame_of(theirs).value_or(Frame()))) continue;
    const auto fork =
        std::mismatch(own.rbegin(), own.rend(), theirs.rbegin(), theirs.rend(), is_same_place).first;
    if (fork != own.rend() && fork->user && !is_same_place(*fork, *place))
      return cat(text, ", from ", describe_frame(*fork));
  }
  return text;
}

std::string describe_call(const Camp& camp, const std::vector<Camp>& camps) {
  const CollectiveCall& call = camp.call();
  return cat(describe_collective(call.operation, call.elements, call.type), describe_call_site(camp, camps));
}

std::string with_source(const Frame& frame) {
  return cat(describe_frame(frame), frame.source.empty() ? "" : ": ", frame.source);
}

void add_once(Stack& frames, const Frame& frame) {
  if (std::ranges::none_of(frames, [&](const Frame& known) { return is_same_place(known, frame); }))
    frames.push_back(frame);
}

// Whether one camp has left the training loop, and another has not.
bool add_leavers(const std::vector<Camp>& camps, Finding& finding) {
  const auto is_inside = [](const Camp& camp) { return camp.view->in_training_loop == true; };
  const auto left =
      std::ranges::find_if(camps, [](const Camp& camp) { return camp.view->in_training_loop == false; });
  const auto inside = std::ranges::find_if(camps, is_inside);
  if (left == camps.end() || inside == camps.end()) return false;
  finding.notes.push_back(
      {"loop", cat(describe_ranks(left->ranks), left->ranks.size() > 1 ? " are" : " is",
                   " outside the training loop, and ", describe_ranks(inside->ranks), " inside it")});
  return true;
}

// Whether any camp is there because of an exception.
bool add_exceptions(const std::vector<Camp>& camps, Finding& finding) {
  const auto handling = [](const Camp& camp) { return camp.view->threads.front().handling; };
  const auto camp = std::ranges::find_if(camps, [&](const Camp& one) { return !handling(one).empty(); });
  if (camp == camps.end() || std::ranges::count(camps, handling(*camp), handling) == std::ssize(camps))
    return false;
  finding.notes.push_back(
      {"cause", cat("rank ", camp->view->rank.value_or(0), " makes its call while it handles ",
                    printable(handling(*camp)), ", which the others have not met")});
  return true;
}

void add_those_behind(const std::vector<const ProcessView*>& behind, Finding& finding) {
  if (behind.empty()) return;
  std::set<int> ranks;
  for (const ProcessView* view : behind) ranks.insert(view->rank.value_or(0));
  finding.notes.push_back(
      {"call", cat(describe_ranks(ranks), ": none yet; ", ranks.size() > 1 ? "the first" : "it", " is ",
                   describe_whereabouts(behind.front()->threads.front()))});
}

}  // namespace

std::string describe_collective(const std::string& operation, int64_t elements, const std::string& type) {
  if ((elements <= 0 && type.empty()) || contains(operation, "barrier")) return operation;
  return cat(operation, " of ", format_count(elements), ' ', type.empty() ? "elements" : type);
}

std::string describe_disagreement(const Disagreement& disagreement) {
  if (disagreement.over == Disagreement::Over::kGroup) return "ranks wait for each other in different groups";
  return cat("ranks disagree at ", describe_number(disagreement.camps.front()));
}

void add_disagreement(const Disagreement& disagreement, Finding& finding, StallEvidence& evidence) {
  const std::vector<Camp>& camps = disagreement.camps;
  if (!camps.front().call().stack.empty()) {
    finding.stack = camps.front().call().stack;
    std::set<int> there;
    for (const Camp& camp : camps) {
      if (blame_of(camp.call().stack) == blame_of(finding.stack))
        there.insert(camp.ranks.begin(), camp.ranks.end());
    }
    finding.ranks_at_line = describe_ranks(there);
  }
  Stack tests;
  Stack exits;
  for (const Camp& camp : std::span(camps).first(std::min(camps.size(), kMostCamps))) {
    finding.notes.push_back(
        {"call",
         cat(describe_ranks(camp.ranks), ": ", describe_call(camp, camps),
             disagreement.over == Disagreement::Over::kGroup ? cat(", as ", describe_number(camp)) : "")});
    for (const Branch& branch : camp.own_branches) add_once(tests, branch.test);
    for (const Frame& exit : camp.call().exits) add_once(exits, exit);
  }
  if (camps.size() > kMostCamps)
    finding.notes.push_back({"", cat("and ", camps.size() - kMostCamps, " more")});
  add_those_behind(disagreement.behind, finding);
  const Camp& fewest =
      *std::ranges::min_element(camps, {}, [](const Camp& camp) { return camp.ranks.size(); });
  if (camps.size() == 2 && disagreement.behind.empty() && camps[0].ranks.size() != camps[1].ranks.size())
    finding.notes.push_back({"odd", describe_ranks(fewest.ranks)});
  if (add_exceptions(camps, finding)) return;
  evidence.ranks_disagree = true;
  if (disagreement.over == Disagreement::Over::kSize) {
    // One line of the user's may stand for many calls, as a backward pass does for its buckets.
    evidence.sizes_differ = camps.front().call().is_direct;
    return;
  }
  for (const Frame& test : std::span(tests).first(std::min(tests.size(), kMostTests)))
    finding.notes.push_back({"if", cat("not all ranks went the same way at ", with_source(test))});
  for (const Frame& exit : std::span(exits).first(std::min(exits.size(), kMostTests)))
    finding.notes.push_back({"skip", cat("a rank can cut the loop short at ", with_source(exit))});
  const bool some_have_left = add_leavers(camps, finding);
  const bool are_in_step = std::ranges::all_of(
      camps, [&](const Camp& camp) { return camp.view->steps == camps.front().view->steps; });
  if (!exits.empty() || !are_in_step || disagreement.may_be_order) return;
  evidence.batches_differ = some_have_left && tests.empty();
  if (!some_have_left && tests.size() <= kMostTests) evidence.tests = std::move(tests);
}

std::string describe_shortfall(const Shortfall& shortfall) {
  const Camp& camp = shortfall.waiting;
  return cat(describe_ranks(shortfall.lacking), shortfall.lacking.size() > 1 ? " have" : " has",
             " not called ", describe_number(camp), ": ", describe_call(camp, {}));
}

}  // namespace memvigil
