#include "report/closing_summary.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <span>

#include "base/text.h"
#include "base/units.h"
#include "report/overview.h"
#include "report/words.h"

namespace memvigil {
namespace {

// So that the command can be pasted into a shell.
std::string shell_word(const std::string& text) {
  const auto is_plain = [](char letter) {
    return absl::ascii_isalnum(letter) || contains("_-./:=+,@", {&letter, 1});
  };
  if (std::ranges::all_of(text, is_plain)) return text;
  return cat('\'', absl::StrReplaceAll(printable(text), {{"'", "'\\''"}}), '\'');
}

}  // namespace

std::string closing_summary(const Run& run) {
  constexpr size_t kMaxFindings = 5;
  const Overview overview(run);
  const std::string how_to_report = cat("memvigil report ", shell_word(run.directory));
  // The shell says "Segmentation fault" only of its own child, which is now the launcher.
  const auto& ending = run.processes.front().ending;
  const std::string signal = ending && ending->signal ? cat("; ", overview.ending()) : "";
  if (overview.tone() == Tone::kGood) {
    const SeriesSummary* series = overview.main_summary().main_series();
    return cat("memvigil: ", overview.verdict(), " (", overview.extent(),
               series != nullptr ? cat(", peak ", format_bytes(series->peak)) : "", signal,
               "). See: ", how_to_report, '\n');
  }
  const size_t active = std::ranges::count_if(overview.findings, &FindingGroup::active);
  std::string text = cat("memvigil: ", counted(static_cast<int64_t>(active), "active finding"), " (",
                         overview.extent(), signal, ")\n");
  for (const FindingGroup& group : std::span(overview.findings).first(std::min(active, kMaxFindings))) {
    text += cat("  ", group.title(), " [", group.who, "]\n");
    if (!group.odd.empty()) text += cat("    ", group.odd, '\n');
  }
  return cat(text, "  see: ", how_to_report, '\n');
}

}  // namespace memvigil
