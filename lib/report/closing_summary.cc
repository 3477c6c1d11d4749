#include "report/closing_summary.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <span>

#include "alert/names.h"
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
  const int64_t alerts = std::ranges::count_if(overview.findings, &FindingGroup::is_active_alert);
  const SeriesSummary* series = overview.main_summary().main_series();
  std::string text =
      alerts > 0 ? cat("memvigil: ", counted(alerts, "active finding"), " (", overview.extent(), signal, ')')
                 : cat("memvigil: ", overview.verdict(), " (", overview.extent(),
                       series != nullptr ? cat(", peak ", format_bytes(series->peak)) : "", signal, ')');
  if (overview.tone() == Tone::kGood) return cat(text, ". See: ", how_to_report, '\n');
  text += '\n';
  const size_t active = std::ranges::count_if(overview.findings, &FindingGroup::active);
  for (const FindingGroup& group : std::span(overview.findings).first(std::min(active, kMaxFindings))) {
    const Finding& worst = group.worst();
    const std::string note = cat("note: ", printable(worst.message),
                                 worst.blame ? cat(" at ", printable(describe_frame(*worst.blame))) : "");
    text += cat("  ", worst.is_note() ? note : group.title(), " [", group.who, "]\n");
    if (!group.odd.empty()) text += cat("    ", group.odd, '\n');
  }
  return cat(text, "  see: ", how_to_report, '\n');
}

}  // namespace memvigil
