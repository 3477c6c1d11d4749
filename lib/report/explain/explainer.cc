#include "report/explain/explainer.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <cstring>

#include "alert/ranks.h"
#include "alert/wording.h"
#include "base/text.h"
#include "base/units.h"
#include "report/explain/fields.h"

namespace memvigil {
namespace {

constexpr int64_t kBurstLines = 300;      // a longer gap starts another burst
constexpr int64_t kListingLines = 150;    // from a failure to its list, with other ranks' lines between
constexpr int64_t kTracebackLines = 100;  // from a frame to its exception, likewise
constexpr size_t kMaxTracebacks = 1024;
constexpr int kMaxRank = 1 << 16;

constexpr std::string_view kFrameStart = "File \"";
constexpr std::string_view kTracebackStart = "Traceback (most recent call last)";
constexpr std::string_view kCancelled = "DUE TO ";  // Slurm's TIME LIMIT, PREEMPTION or NODE FAILURE

const std::vector<Rule>& all_rules() {
  static const std::vector<Rule> rules = [] {
    std::vector<Rule> joined;
    for (const auto part : {xla_rules(), device_rules(), host_rules(), kill_rules()}) {
      joined.insert(joined.end(), part.begin(), part.end());
    }
    return joined;
  }();
  return rules;
}

// Passes over nearly all ordinary lines in one look, by the first four bytes of every phrase.
class PhraseFilter {
 public:
  PhraseFilter() {
    for (const Rule& rule : all_rules()) starts_.set(slot(rule.phrase.data()));
    for (const auto phrase : {kFrameStart, kTracebackStart, kCancelled}) starts_.set(slot(phrase.data()));
  }

  bool may_match(std::string_view line) const {
    for (size_t at = 0; at + sizeof(uint32_t) <= line.size(); ++at) {
      if (starts_[slot(line.data() + at)]) return true;
    }
    return false;
  }

 private:
  static size_t slot(const char* text) {
    uint32_t word = 0;
    std::memcpy(&word, text, sizeof word);
    return (word * 0x9e3779b1U) >> 14;
  }

  std::bitset<1 << 18> starts_;
};

// "[rank3]:" from PyTorch, "[default3]:" from torchrun, "[1,3]<stderr>:" from mpirun, "3: " from srun.
std::optional<int> rank_prefix(std::string_view line) {
  const std::string_view head = line.substr(0, 120);
  auto rank = number_after(head, "[rank");
  if (!rank) rank = number_after(head, "[default");
  if (!rank && contains(head, "]<std")) rank = number_after(text_after(head, "["), ",");
  if (!rank) rank = parse_integer(head.substr(0, head.find(": ")));
  return rank && *rank >= 0 && *rank < kMaxRank ? std::optional(static_cast<int>(*rank)) : std::nullopt;
}

bool is_users_file(std::string_view path) {
  return !contains(path, "-packages") && !contains(path, "/lib/python") && !path.starts_with("<frozen");
}

// Whether a later line about the same subject says more than the one in hand.
bool says_more(const Failure& later, const Failure& kept) {
  if (later.message.empty()) return false;
  if (kept.harmless) return !later.harmless || later.requested > kept.requested;
  return later.message.starts_with(kept.message) && later.message != kept.message && !kept.requested;
}

void add_missing_notes(Failure& failure, const std::vector<Note>& notes) {
  for (const Note& note : notes) {
    if (std::ranges::count(failure.notes, note.label, &Note::label) == 0) failure.notes.push_back(note);
  }
}

bool is_xla(Subject subject) {
  return subject == Subject::kXlaHbm || subject == Subject::kXlaOnChip || subject == Subject::kXlaRuntime;
}

}  // namespace

Explainer::Explainer() : lines_([this](std::string_view line, int64_t number) { take_line(line, number); }) {}

void Explainer::take_line(std::string_view line, int64_t number) {
  static const PhraseFilter filter;
  if (listing_burst_ != nullptr && number - listing_burst_->last_line > kListingLines)
    listing_burst_ = nullptr;
  if (listing_burst_ == nullptr && !filter.may_match(line)) return;
  const Rank rank = rank_prefix(line);
  cancelled_ = cancelled_ || (contains(line, kCancelled) && contains(line, "CANCELLED AT"));
  take_frame(line, number, rank);
  // A message at the very end of a piece may be cut short, and comes again whole.
  const bool is_piece = line.size() >= LogLines::kMaxLineBytes;
  const std::string_view whole = line.substr(0, line.size() - (is_piece ? LogLines::kOverlapBytes / 2 : 0));
  for (const Rule& rule : all_rules()) {
    auto failure = contains(whole, rule.phrase) ? rule.decode(line) : std::nullopt;
    if (!failure) continue;
    Burst& burst = take_failure(rule.subject, std::move(*failure), number, rank);
    if (is_xla(rule.subject)) listing_burst_ = &burst;
    const auto traceback =
        contains(line, "Error") ? tracebacks_.extract(rank) : decltype(tracebacks_)::node_type();
    if (traceback && !burst.blame && number - traceback.mapped().last_line <= kTracebackLines) {
      burst.blame = blame_of(traceback.mapped().frames);
    }
    break;
  }
  // Only the first line of a message bears the prefix of some loggers.
  const bool same_rank = listing_burst_ != nullptr && (!rank || rank == listing_burst_->rank);
  if (same_rank && listing_burst_->listing.take(line)) listing_burst_->last_line = number;
}

void Explainer::take_frame(std::string_view line, int64_t number, Rank rank) {
  if (contains(line, kTracebackStart)) tracebacks_.erase(rank);
  const std::string file = text_between(line, kFrameStart, "\", line ");
  if (file.empty() || (tracebacks_.size() >= kMaxTracebacks && !tracebacks_.contains(rank))) return;
  const Frame frame{
      .file = file,
      .line = static_cast<int>(std::min<int64_t>(number_after(line, "\", line ").value_or(0), INT32_MAX)),
      .function = std::string(text_after(text_after(line, "\", line "), ", in ").substr(0, 100)),
      .user = is_users_file(file)};
  Traceback& traceback = tracebacks_[rank];
  std::erase_if(traceback.frames, [&](const Frame& outer) { return frame.user || !outer.user; });
  traceback.frames.insert(traceback.frames.begin(), frame);
  traceback.last_line = number;
}

Explainer::Burst& Explainer::take_failure(Subject subject, Failure failure, int64_t number, Rank rank) {
  Burst& burst = bursts_[subject];
  const bool weaker = failure.message.empty() || (failure.harmless && !burst.failure.message.empty());
  const bool after_gap = burst.first_line > 0 && number - burst.last_line > kBurstLines;
  if (after_gap && !weaker)
    burst = {.earlier_bursts = burst.earlier_bursts + (burst.failure.message.empty() ? 0 : 1)};
  if (burst.first_line == 0 || says_more(failure, burst.failure)) {
    const bool replaces_notice = burst.failure.harmless;
    if (burst.failure.message.empty() || replaces_notice)
      std::tie(burst.first_line, burst.rank) = std::tie(number, rank);
    if (!replaces_notice) add_missing_notes(failure, burst.failure.notes);
    burst.failure = std::move(failure);
  } else if (failure.message.empty() && !after_gap) {
    add_missing_notes(burst.failure, failure.notes);
  }
  if (rank) burst.ranks.insert(*rank);
  if (!after_gap || !weaker) burst.last_line = number;
  return burst;
}

// A vague line is left out when another line says what it meant.
bool Explainer::is_told(Subject subject) const {
  const auto has = [&](Subject wanted) {
    const auto burst = bursts_.find(wanted);
    return burst != bursts_.end() && !burst->second.failure.message.empty();
  };
  if (subject == Subject::kSigkill) {
    constexpr std::array kCertain{Subject::kKernelKill, Subject::kSlurmKill, Subject::kContainerKill,
                                  Subject::kWorkerKilled};
    if (cancelled_ || std::ranges::any_of(kCertain, has)) return false;
  }
  if (subject == Subject::kCudaCall && (has(Subject::kXlaRuntime) || has(Subject::kTorchDevice)))
    return false;
  return has(subject);
}

bool Explainer::found_failure() const {
  return std::ranges::any_of(bursts_, [&](const auto& entry) { return is_told(entry.first); });
}

std::string Explainer::tell(const Burst& burst, const Style& style) {
  Failure failure = burst.failure;
  burst.listing.describe(failure);
  Finding finding{.blame = burst.blame, .notes = failure.notes};
  if (burst.earlier_bursts > 0) {
    finding.notes.push_back({"seen", cat("at ", format_count(burst.earlier_bursts), " earlier ",
                                         burst.earlier_bursts == 1 ? "point" : "points", " in the log too")});
  }
  for (const std::string& advice : failure.advice) {
    finding.notes.push_back({&advice == failure.advice.data() ? "try" : "", advice});
  }
  return cat(style.paint(failure.harmless ? Tone::kStrong : Tone::kBad, printable(failure.message)),
             " [line ", burst.first_line, burst.ranks.empty() ? "" : cat(", ", describe_ranks(burst.ranks)),
             "]\n", describe_details(finding));
}

std::string Explainer::explanation(const Style& style) const {
  std::vector<const Burst*> told;
  for (const auto& [subject, burst] : bursts_) {
    if (is_told(subject)) told.push_back(&burst);
  }
  if (told.empty()) {
    return cat(
        "No memory failure found in ", format_count(lines_.count()), lines_.count() == 1 ? " line" : " lines",
        ".\nThe kernel kills for memory without a word in the job's log. Try: dmesg | memvigil explain\n");
  }
  std::ranges::stable_sort(
      told, {}, [](const Burst* burst) { return std::pair(burst->failure.harmless, burst->first_line); });
  std::string text;
  for (const Burst* burst : told) text += cat(text.empty() ? "" : "\n", tell(*burst, style));
  return text;
}

}  // namespace memvigil
