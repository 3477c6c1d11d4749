#include "explain/stated_facts.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "explain/fields.h"

namespace memvigil {
namespace {

using Stems = std::initializer_list<std::string_view>;

enum class Meaning : uint8_t { kNone, kRequested, kFree, kOther };

bool has_stem(std::string_view text, Stems stems) {
  return std::ranges::any_of(stems, [&](std::string_view stem) { return contains(text, stem); });
}

Meaning meaning_of_word(std::string_view word) {
  if (starts_with_any(word, {"free", "avail", "remain", "left"})) return Meaning::kFree;
  if (starts_with_any(word, {"request", "need", "requir", "tried", "trying", "attempt", "want"}) ||
      (word.starts_with("alloc") && word != "allocated") || word.ends_with("alloc"))
    return Meaning::kRequested;
  const bool is_other = starts_with_any(word, {"total", "capacity", "reserved", "already", "allocated",
                                               "limit", "max", "use", "peak", "current"});
  return is_other ? Meaning::kOther : Meaning::kNone;
}

// By the nearest word that tells: one just after it in the same clause, or else one before it.
Meaning meaning_of_size(std::string_view before, std::string_view after) {
  constexpr size_t kWordsAfter = 2, kWordsBefore = 6;
  const std::string_view clause = after.substr(0, after.find_first_of(",;.()[]|0123456789\\"));
  const auto following = split(clause, " ");
  // In "free: 2 GB requested: 3 GB" the word belongs to the next size.
  const bool is_next_label = contains(clause, ":") || contains(clause, "=");
  for (size_t at = 0; at < std::min(following.size(), kWordsAfter) && !is_next_label; ++at) {
    if (starts_with_any(following[at], {"but", "and", "with", "while", "when", "on", "for"})) break;
    if (const Meaning meaning = meaning_of_word(following[at]); meaning != Meaning::kNone) return meaning;
  }
  const auto leading = split(before, " :=,;()[]_'\"-");
  for (size_t back = 1; back <= std::min(leading.size(), kWordsBefore); ++back) {
    if (const Meaning meaning = meaning_of_word(leading[leading.size() - back]); meaning != Meaning::kNone)
      return meaning;
  }
  return Meaning::kNone;
}

}  // namespace

void StatedSizes::take(std::string_view line) {
  constexpr std::string_view kDigits = "0123456789";
  constexpr size_t kContextBytes = 64;
  const std::string lower = lowercase(line);
  const std::string_view text = lower;
  size_t last_size = 0;
  for (size_t at = text.find_first_of(kDigits), end = 0; at != std::string_view::npos;
       at = text.find_first_of(kDigits, end)) {
    const size_t number_end = std::min(text.find_first_not_of("0123456789.,", at), text.size());
    const size_t unit_start = number_end + (text.substr(number_end).starts_with(' ') ? 1 : 0);
    end = std::min(text.find_first_not_of("abcdefghijklmnopqrstuvwxyz", unit_start), text.size());
    const std::string_view unit = text.substr(unit_start, end - unit_start);
    // As in "Requested memory: 4294967296". A short number there may be in any unit.
    constexpr size_t kFewestDigitsOfBytes = 7;
    const bool is_bare =
        unit.empty() && number_end - at >= kFewestDigitsOfBytes &&
        (text.substr(0, at).ends_with("memory: ") || text.substr(0, at).ends_with("bytes: "));
    const bool is_in_bytes = is_bare || unit == "b" || unit == "bytes";
    const bool has_unit =
        is_in_bytes || (unit.size() > 1 && unit.ends_with('b') && parse_bytes(cat('1', unit)));
    if (!has_unit || (at > 0 && absl::ascii_isalpha(text[at - 1]))) continue;
    std::string figure(text.substr(at, end - at));
    std::erase(figure, ',');
    const size_t start = std::max(std::exchange(last_size, end), at - std::min(at, kContextBytes));
    const Meaning meaning = meaning_of_size(text.substr(start, at - start), text.substr(end, kContextBytes));
    if (meaning == Meaning::kFree && !free) free = size_after(figure, "");
    if (meaning != Meaning::kRequested || requested) continue;
    requested = size_after(figure, "");
    precision = is_in_bytes ? Precision::kExact : Precision::kRounded;
  }
}

void StatedSizes::describe(Failure& failure) const {
  if (failure.requested || !requested || failure.harmless) return;
  std::erase_if(failure.notes, [](const Note& note) { return note.label == "why"; });
  failure = with_request(std::move(failure), requested, precision);
  if (free) failure.notes.push_back({"usage", cat(format_size(*free), " was free")});
}

std::optional<Failure> read_refusal(std::string_view line) {
  const std::string lower = lowercase(line);
  StatedSizes sizes;
  sizes.take(line);
  if (!sizes.requested || has_stem(lower, {"warn", "retry", "falling back", "fall back", "disk"}))
    return std::nullopt;
  const char* kind = has_stem(lower, {"pinned", "host"})                                    ? "host memory"
                     : has_stem(lower, {"cuda", "gpu", "vram", "device", "vulkan", " hip"}) ? "GPU memory"
                                                                                            : "memory";
  return Failure{.message = cat("a request for ", kind, " failed")};
}

}  // namespace memvigil
