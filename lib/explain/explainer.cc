#include "explain/explainer.h"

#include <algorithm>
#include <array>

#include "alert/ranks.h"
#include "alert/wording.h"
#include "base/text.h"
#include "base/units.h"
#include "explain/fields.h"
#include "explain/phrase_index.h"
#include "model/code_roles.h"

namespace memvigil {
namespace {

constexpr int64_t kBurstLines = 300;          // a longer gap starts another burst
constexpr int64_t kListingLines = 150;        // from a failure to its list, with other ranks' lines between
constexpr int64_t kTracebackLines = 100;      // from a frame to its exception, likewise
constexpr int64_t kMessageLines = 3;          // from a failure to its sizes
constexpr int64_t kLinesAfterLastError = 10;  // from a last frame to the end, with a launcher's words
constexpr size_t kMaxTracebacks = 1024;
constexpr int kMaxRank = 1 << 16;

constexpr std::string_view kFrameStart = "File \"";
constexpr std::string_view kTracebackStart = "Traceback (most recent call last)";
constexpr std::string_view kCancelled = "CANCELLED AT";

// The first of a pair is left out when the second says what it meant.
constexpr auto kSupersededBy = std::to_array<std::pair<Subject, Subject>>({
    {Subject::kSigkill, Subject::kKernelKill},
    {Subject::kSigkill, Subject::kUnitKill},
    {Subject::kSigkill, Subject::kDaemonKill},
    {Subject::kSigkill, Subject::kSchedulerKill},
    {Subject::kSigkill, Subject::kContainerKill},
    {Subject::kSigkill, Subject::kClusterKill},
    {Subject::kSigkill, Subject::kWorkerKilled},
    {Subject::kUnitKill, Subject::kKernelKill},
    {Subject::kDeviceCall, Subject::kXlaRuntime},
    {Subject::kDeviceCall, Subject::kTorchDevice},
    {Subject::kDeviceCall, Subject::kNcclBuffer},
    {Subject::kRetryNotice, Subject::kTorchDevice},
    {Subject::kDescriptors, Subject::kLoaderDescriptors},
    {Subject::kDescriptors, Subject::kSharedMemory},
    {Subject::kEnomem, Subject::kJavaNative},
    {Subject::kEnomem, Subject::kLockedMemory},
    {Subject::kEnomem, Subject::kFileMap},
    {Subject::kEnomem, Subject::kJitMappings},
    {Subject::kWorkerVanished, Subject::kKernelKill},
    {Subject::kWorkerVanished, Subject::kSchedulerKill},
    {Subject::kWorkerVanished, Subject::kContainerKill},
});

// Their rules know only the error's name, which any library may wrap in words of its own.
constexpr std::array kRefusalsWithoutSize{Subject::kAnyRefusal, Subject::kDeviceCall, Subject::kBadAlloc,
                                          Subject::kEnomem, Subject::kPythonMemory};

// Every phrase that makes a line worth a look. A rule's phrase has the number of that rule.
PhraseIndex index_phrases() {
  PhraseIndex index;
  for (const Rule& rule : all_rules()) index.add(rule.phrase);
  for (const auto phrase : StrayLines::phrases()) index.add(phrase);
  for (const auto phrase : {kFrameStart, kTracebackStart, kCancelled}) index.add(phrase);
  return index;
}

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
  // A package's Cython files are named as they lay when it was built.
  const bool is_packaged_cython =
      (path.ends_with(".pyx") || path.ends_with(".pxi")) && !path.starts_with('/') && contains(path, "/");
  return !is_packaged_cython && !contains(path, "-packages") && !contains(path, "/lib/python") &&
         !path.starts_with("<frozen");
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

// TensorFlow and XLA share an allocator, whose line comes first and names neither.
void credit_tensorflow(Failure& kept, const Failure& later) {
  constexpr std::string_view kOfXla = "XLA ran out of memory while running";
  if (!kept.message.starts_with(kOfXla) || !later.message.starts_with("TensorFlow")) return;
  kept.message.replace(0, kOfXla.size(), later.message);
  std::erase_if(kept.notes, [](const Note& note) { return note.label == "set"; });
  add_missing_notes(kept, later.notes);
}

bool is_xla(Subject subject) {
  return subject == Subject::kXlaHbm || subject == Subject::kXlaOnChip || subject == Subject::kXlaRuntime;
}

}  // namespace

Explainer::Explainer() : lines_([this](std::string_view line, int64_t number) { take_line(line, number); }) {}

void Explainer::take_line(std::string_view line, int64_t number) {
  static const PhraseIndex index = index_phrases();
  if (listing_burst_ != nullptr && number - listing_burst_->last_line > kListingLines)
    listing_burst_ = nullptr;
  // A message at the very end of a piece may be cut short, and comes again whole.
  const bool is_piece = line.size() >= LogLines::kMaxLineBytes;
  const std::string_view whole = line.substr(0, line.size() - (is_piece ? LogLines::kOverlapBytes / 2 : 0));
  const std::vector<size_t> phrases = index.find(whole);
  const bool may_go_on = latest_burst_ != nullptr && number - latest_burst_->first_line <= kMessageLines;
  if (listing_burst_ == nullptr && phrases.empty() && !may_go_on) return;
  const Rank rank = rank_prefix(line);
  // An item of a list under the message, as in "- Free memory: 2GB".
  if (may_go_on && (!rank || rank == latest_burst_->rank) && contains(line, "- "))
    latest_burst_->sizes.take(line);
  take_cancellation(line, number);
  take_frame(line, number, rank);
  const std::span<const Rule> rules = all_rules();
  for (const size_t phrase : phrases) {
    if (phrase >= rules.size()) {
      if (phrase - rules.size() < StrayLines::phrases().size()) take_unknown(whole, number, rank);
      break;
    }
    if (contains(whole, rules[phrase].phrase) && take_match(rules[phrase], line, number, rank)) break;
  }
  // Only the first line of a message bears the prefix of some loggers.
  const bool same_rank = listing_burst_ != nullptr && (!rank || rank == listing_burst_->rank);
  if (same_rank && listing_burst_->listing.take(line)) listing_burst_->last_line = number;
}

bool Explainer::take_match(const Rule& rule, std::string_view line, int64_t number, Rank rank) {
  auto failure = rule.read(line);
  if (!failure) return false;
  Burst& burst = take_failure(rule.subject, std::move(*failure), number, rank);
  if (rule.subject == Subject::kCollectiveTimeout) burst.watchdogs.take(line, rank);
  if (is_xla(rule.subject)) listing_burst_ = &burst;
  take_exception(burst, line, number, rank);
  return true;
}

void Explainer::take_exception(Burst& burst, std::string_view line, int64_t number, Rank rank) {
  if (number == burst.first_line) burst.sizes.take(line);
  latest_burst_ = &burst;
  const bool is_exception = contains(line, "rror") || contains(line, "xception") ||
                            contains(line, "OOM when allocating") || contains(line, "OutOfResources") ||
                            contains(line, "BrokenProcessPool");
  const auto traceback = is_exception ? tracebacks_.extract(rank) : decltype(tracebacks_)::node_type();
  if (!traceback || burst.blame || number - traceback.mapped().last_line > kTracebackLines) return;
  const Stack& frames = traceback.mapped().frames;
  burst.blame = blame_of(frames);
  if (frames.front() != burst.blame && !path_among_packages(frames.front().file).empty())
    burst.failing_call = frames.front();
}

void Explainer::take_unknown(std::string_view line, int64_t number, Rank rank) {
  auto failure = StrayLines::tells_of_shortage(line) ? read_refusal(line) : std::nullopt;
  if (!failure) return strays_.take(line, number);
  take_exception(take_failure(Subject::kAnyRefusal, std::move(*failure), number, rank), line, number, rank);
}

void Explainer::take_cancellation(std::string_view line, int64_t number) {
  const std::string reason = lowercase(text_after(line, kCancelled));
  if (!contains(reason, "due to ")) return;
  // Slurm also ends a step because one task died, and that earlier death may have been for memory.
  const bool may_follow_a_death = contains(reason, "due to signal") || contains(reason, "due to task");
  cancelled_from_ = std::min(cancelled_from_, may_follow_a_death ? number : 0);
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
  traceback.last_line = last_frame_line_ = number;
}

Explainer::Burst& Explainer::take_failure(Subject subject, Failure failure, int64_t number, Rank rank) {
  Burst& burst = bursts_[subject];
  const bool weaker = failure.message.empty() || (failure.harmless && !burst.failure.message.empty());
  const bool after_gap = burst.first_line > 0 && number - burst.last_line > kBurstLines;
  if (after_gap && !weaker)
    burst = {.earlier_bursts = burst.earlier_bursts + (burst.failure.message.empty() ? 0 : 1)};
  credit_tensorflow(burst.failure, failure);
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
  burst.takes_sizes = std::ranges::count(kRefusalsWithoutSize, subject) > 0;
  if (!after_gap || !weaker) burst.last_line = number;
  return burst;
}

bool Explainer::is_told(Subject subject) const {
  const auto has = [&](Subject wanted) {
    const auto burst = bursts_.find(wanted);
    return burst != bursts_.end() && !burst->second.failure.message.empty();
  };
  if (!has(subject)) return false;
  if (subject == Subject::kSigkill && bursts_.at(subject).first_line >= cancelled_from_) return false;
  // The lines around a known failure only repeat it.
  const auto is_known_nearby = [&](const auto& entry) {
    const Burst& known = entry.second;
    return entry.first != subject && entry.first != Subject::kSigkill && has(entry.first) &&
           !known.failure.harmless && bursts_.at(subject).last_line <= known.last_line + kBurstLines;
  };
  if (subject == Subject::kAnyRefusal && std::ranges::any_of(bursts_, is_known_nearby)) return false;
  return std::ranges::none_of(kSupersededBy,
                              [&](const auto& pair) { return pair.first == subject && has(pair.second); });
}

bool Explainer::found_failure() const {
  return std::ranges::any_of(
      bursts_, [&](const auto& entry) { return is_told(entry.first) && !entry.second.failure.harmless; });
}

std::string Explainer::tell(const Burst& burst, const Style& style) {
  Failure failure = burst.failure;
  burst.listing.describe(failure);
  burst.watchdogs.describe(failure);
  if (burst.takes_sizes) burst.sizes.describe(failure);
  if (const auto& call = burst.failing_call; call && burst.takes_sizes)
    failure.notes.insert(
        failure.notes.begin(),
        {"in", cat(call->function, " (", path_among_packages(call->file), ':', call->line, ')')});
  Finding finding{.blame = burst.blame, .notes = failure.notes};
  if (burst.earlier_bursts > 0) {
    finding.notes.push_back({"seen", cat("at ", format_count(burst.earlier_bursts), " earlier ",
                                         burst.earlier_bursts == 1 ? "point" : "points", " in the log too")});
  }
  prescribe_for_log(finding, failure.evidence);
  return cat(style.paint(failure.harmless ? Tone::kStrong : Tone::kBad, printable(failure.message)),
             " [line ", burst.first_line, burst.ranks.empty() ? "" : cat(", ", describe_ranks(burst.ranks)),
             "]\n", describe_details(finding));
}

std::string Explainer::explanation(const Style& style) const {
  std::vector<const Burst*> told;
  int64_t explained_until = 0;  // the lines around a known failure only repeat it
  for (const auto& [subject, burst] : bursts_) {
    if (!is_told(subject)) continue;
    told.push_back(&burst);
    if (!burst.failure.harmless && subject != Subject::kSigkill)
      explained_until = std::max(explained_until, burst.last_line + kBurstLines);
  }
  std::ranges::stable_sort(
      told, {}, [](const Burst* burst) { return std::pair(burst->failure.harmless, burst->first_line); });
  const std::string strays = strays_.describe(explained_until);
  std::string text;
  if (!found_failure()) {
    text = cat("No memory failure ", strays.empty() ? "found" : "decoded", " in ",
               format_count(lines_.count()), lines_.count() == 1 ? " line" : " lines", ".\n");
    if (last_frame_line_ > 0 && lines_.count() - last_frame_line_ <= kLinesAfterLastError) {
      text += cat("It ends with a Python error, whose traceback ends near line ", last_frame_line_, ".\n");
    } else if (strays.empty())
      text += "The kernel kills for memory without a word in the job's log. Try: dmesg | memvigil explain\n";
  }
  for (const Burst* burst : told) text += cat(text.empty() ? "" : "\n", tell(*burst, style));
  if (told.size() == 1 && is_told(Subject::kCollectiveTimeout)) {
    text += "\nTo see from which line each rank made its call: memvigil run -- COMMAND\n";
  } else if (std::ranges::any_of(told, [](const Burst* burst) {
               return !burst->failure.harmless && !burst->failure.is_beyond_watch;
             })) {
    text += "\nTo see which lines are to blame, and whether they leak: memvigil run -- COMMAND\n";
  }
  return strays.empty() ? text : cat(text, '\n', strays);
}

}  // namespace memvigil
