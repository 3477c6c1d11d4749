#include "explain/stray_lines.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/masking.h"
#include "base/text.h"
#include "explain/fields.h"

namespace memvigil {
namespace {

constexpr size_t kMaxStrayLines = 5;
constexpr size_t kExcerptBytes = 200;
constexpr size_t kLeadBytes = 80;  // of a long line, before the phrase

// The JVM's "Allocation Failure" is no shortage: it starts each ordinary collection.
constexpr auto kShortagePhrases =
    std::to_array<std::string_view>({"out of memory",     "out-of-memory",  "out_of_memory",
                                     "outofmemory",       "low on memory",  "memory pressure",
                                     "allocation failed", "alloc failed",   "alloc_failed",
                                     "bad allocation",    "enomem",         "oom-kill",
                                     "oom kill",          " oom",           "failed to alloc",
                                     "unable to alloc",   "cannot alloc",   "can't alloc",
                                     "could not alloc",   "couldn't alloc", "not enough",
                                     "insufficient",      "exceed",         "exhaust",
                                     "ran out of",        "no free"});

// These are said of ports, quotas and disks as well, so the line must name memory too.
bool needs_memory_word(std::string_view phrase) {
  return phrase.ends_with(" alloc") || phrase == "not enough" || phrase == "insufficient" ||
         phrase == "exceed" || phrase == "exhaust" || phrase == "ran out of" || phrase == "no free";
}

bool holds_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

// Healthy jobs print options, paths and counters with such names: retry_on_out_of_memory=True.
bool is_setting(std::string_view lower, size_t at) {
  const size_t start = lower.find_last_of(' ', at) + 1;
  const size_t end = std::min(lower.find_first_of(" =:\"',", at + 1), lower.size());
  const std::string_view word = lower.substr(start, end - start);
  const std::string_view value = lower.substr(std::min(lower.find_first_not_of(" :\"'", end), lower.size()));
  const bool zero = value.starts_with('0') && !value.starts_with("0x");
  return word.starts_with('-') || contains(word, "/") || zero ||
         starts_with_any(value, {"=", "false", "true", "none"});
}

// They also warn of what has not happened: "If you run out of memory, ...".
bool is_supposed(std::string_view before) {
  return before.starts_with("if ") ||
         holds_any(before, {" if ", "avoid", "prevent", " may ", " might ", " can ", "in case", "risk"});
}

std::optional<size_t> find_shortage(std::string_view lower) {
  for (const std::string_view phrase : kShortagePhrases) {
    const size_t at = lower.find(phrase);
    if (at == std::string_view::npos) continue;
    if (phrase == " oom" && at + 4 < lower.size() && !contains(" .,:;!)", lower.substr(at + 4, 1))) continue;
    if (needs_memory_word(phrase) &&
        !holds_any(lower, {"memory", " ram ", "vram", "heap", "buffer", "tensor", "byte", "mib", "gib"})) {
      continue;
    }
    const size_t lead = std::min(at, kLeadBytes);
    if (!is_setting(lower, at) && !is_supposed(lower.substr(at - lead, lead + 1))) return at;
  }
  return std::nullopt;
}

// It is cut between words, since a piece of a value may pass for a number.
std::string excerpt_around(std::string_view line, size_t at) {
  const bool is_long = line.size() > kExcerptBytes;
  const size_t start = is_long && at > kLeadBytes ? std::min(line.find(' ', at - kLeadBytes), at) : 0;
  const size_t limit = start + kExcerptBytes;
  const size_t blank = line.rfind(' ', limit);
  const size_t end = line.size() <= limit ? line.size() : blank > at ? std::min(blank, limit) : limit;
  return cat(start > 0 ? "..." : "", line.substr(start, end - start), end < line.size() ? "..." : "");
}

}  // namespace

std::span<const std::string_view> StrayLines::phrases() { return kShortagePhrases; }

bool StrayLines::tells_of_shortage(std::string_view line) {
  return find_shortage(lowercase(line)) && !is_source_code(line) && !contains(line, "\", line ");
}

void StrayLines::take(std::string_view line, int64_t number) {
  const auto at = find_shortage(lowercase(line));
  if (!at || !tells_of_shortage(line)) return;
  Excerpt excerpt{.text = excerpt_around(line, *at), .number = number};
  std::ranges::copy_if(excerpt.text, std::back_inserter(excerpt.words), absl::ascii_isalpha);
  std::erase_if(excerpts_, [&](const Excerpt& kept) { return kept.words == excerpt.words; });
  if (excerpts_.size() == kMaxStrayLines) excerpts_.erase(excerpts_.begin());
  excerpts_.push_back(std::move(excerpt));
}

std::string StrayLines::describe(int64_t after_line) const {
  std::string quoted;
  for (const Excerpt& excerpt : excerpts_) {
    if (excerpt.number > after_line)
      quoted += cat("  line ", excerpt.number, ": ", printable(masked_text(excerpt.text)), '\n');
  }
  return quoted.empty() ? "" : cat("Not decoded, but may be about memory running short:\n", quoted);
}

}  // namespace memvigil
