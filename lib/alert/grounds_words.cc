#include "alert/grounds_words.h"

#include <algorithm>
#include <utility>

#include "alert/names.h"
#include "base/text.h"
#include "base/units.h"

namespace memvigil {
namespace {

std::string_view describe_grounds(growth::Grounds grounds) {
  using enum growth::Grounds;
  switch (grounds) {
    case kSlight:
      return "none: it is small so far, but in a longer run it would add up";
    case kFarFromLimit:
    case kAwaitsHolder:
      return "not yet: one comes when it has taken 5% of what is free, or at exit";
    case kBounded:
      return "none: it has a known end, and that fits";
    case kPeak:
      return "none: this is one piece of work being built up, and not left behind again and again";
    case kEpochEndsFirst:
      return "not yet: it fits until the epoch ends, and may end with it";
    case kJobEndsFirst:
      return "not yet: it fits until the job ends";
    case kSideEffect:
      return "not yet: it follows from another leak on this line";
    case kPart:
      return "none of its own: it is counted with another line";
    case kOutlivesEpoch:
      return "because it has gone on past the end of an epoch";
    default:
      return "";
  }
}

}  // namespace

void word_grounds(Finding& finding, growth::Grounds grounds) {
  constexpr const char* kLabel = "alert";
  std::erase_if(finding.notes, [](const Note& note) { return note.label == kLabel; });
  if (const std::string_view text = describe_grounds(grounds); finding.active && !text.empty())
    finding.notes.push_back({kLabel, std::string(text)});
}

std::string describe_plan(const growth::Prospect& growth) {
  const auto more = growth.until_job_ends();
  if (!more || !growth.room || *more <= 0) return "";
  const std::string rest =
      cat(format_count(growth.plan.last_step.value_or(0) - growth.steps_taken), " more steps");
  return *more < *growth.room ? cat("; the job will finish first, in ", rest)
                              : cat("; the job needs ", rest, ", so it will not finish");
}

void word_leak_parts(Finding& finding, std::span<LeakPart> parts) {
  constexpr size_t kMostRows = 4;
  std::ranges::stable_sort(parts, std::greater(),
                           [](const LeakPart& part) { return part.leak.bytes_per_second; });
  std::vector<Note> rows;
  for (const auto& [leak, blame] : parts.first(std::min(parts.size(), kMostRows))) {
    rows.push_back({rows.empty() ? "also" : "",
                    cat(format_amount(leak.unit, leak.bytes_per_step.value_or(leak.bytes_per_second)),
                        leak.bytes_per_step ? " per step" : " per second", " of that ",
                        blame ? cat("at ", describe_frame(*blame)) : "with no line")});
  }
  if (parts.size() > kMostRows) rows.push_back({"", cat("and less on ", parts.size() - kMostRows, " more")});
  finding.notes.insert(finding.notes.end(), rows.begin(), rows.end());
}

void word_lasting_growth(Finding& finding) {
  finding.message = cat(describe_domain(finding.domain), " never came back from a rise of ",
                        format_amount(finding.domain.unit(), static_cast<double>(finding.bytes)));
  finding.notes = {{"alert", "none: it may be meant, as loaded data or a full cache is"}};
}

}  // namespace memvigil
