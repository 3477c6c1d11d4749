#include "report/text_report.h"

#include <algorithm>
#include <array>
#include <span>

#include "alert/peak_words.h"
#include "alert/ranks.h"
#include "alert/wording.h"
#include "base/text.h"
#include "base/units.h"
#include "report/table.h"
#include "report/words.h"

namespace memvigil {
namespace {

// Drawn from zero, so that a flat line is not blown up into a trend. It lies at half height.
std::string sparkline(const std::vector<double>& samples) {
  constexpr std::array<std::string_view, 8> kBars{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::string line;
  const double top = std::max({std::ranges::max(samples), 2.1 * std::ranges::min(samples), 1.0});
  for (const double sample : samples)
    line += kBars[static_cast<size_t>(std::clamp(sample / top * 8, 0.0, 7.0))];
  return line;
}

class TextReport {
 public:
  TextReport(const Overview& overview, const Style& style, Length length)
      : overview_(overview), style_(style), length_(length) {}

  std::string render() {
    std::string text = heading();
    text += findings();
    text += memory(overview_.focus());
    text += peak();
    text += growth();
    text += processes();
    for (const std::string& gap : overview_.gaps()) text += cat('\n', gap, '\n');
    if (cut_) text += cat('\n', style_.paint(Tone::kFaint, "More: --all, or --html -o report.html"), '\n');
    return text;
  }

 private:
  // As many of the items as there is room for.
  template <typename T>
  std::span<const T> first(const std::vector<T>& items, size_t room) {
    const size_t shown = length_ == Length::kAll ? items.size() : std::min(items.size(), room);
    cut_ = cut_ || shown < items.size();
    return {items.data(), shown};
  }

  std::string heading() const {
    return cat(style_.paint(overview_.tone(), overview_.verdict()), '\n',
               shortened(overview_.command(), style_.columns), '\n',
               style_.paint(Tone::kFaint, cat(overview_.extent(), "; ", overview_.ending(), "; started ",
                                              overview_.started())),
               '\n');
  }

  std::string findings() {
    constexpr size_t kInFull = 2;
    std::string text;
    size_t position = 0;
    for (const FindingGroup& group :
         first(length_ == Length::kAll ? overview_.groups : overview_.findings, 6)) {
      const bool in_full = length_ == Length::kAll || (group.active() && position < kInFull);
      const std::string kind = cat(group.heading(), ':');
      text += cat(in_full || position == 0 ? "\n" : "",
                  style_.paint(group.is_active_alert() ? Tone::kBad : Tone::kWarning, kind), ' ',
                  printable(group.worst().message), " [", group.who, "]\n");
      text += in_full ? describe_details(group.annotated()) : describe_place(group.worst());
      ++position;
    }
    return text;
  }

  std::string memory(const ProcessSummary& summary) {
    const size_t width = std::clamp<size_t>(style_.columns, 80, 110) - 66;
    Table table("llrrrr", {"memory", summary.name, "last", "peak", "trend", "limit"});
    std::string_view limited;
    for (const SeriesSummary& series : first(summary.series, 6)) {
      const auto& limits = summary.lead().progress.limits;
      const std::string_view domain = domain_of_series(series.name);
      const auto limit =
          std::exchange(limited, domain) == domain ? limits.end() : limits.find(std::string(domain));
      table.add({describe_series(series.name),
                 sparkline(sample_series(summary.history(), series.name, width)), format_bytes(series.last),
                 format_bytes(series.peak), describe_trend(series),
                 limit == limits.end() ? "" : format_bytes(static_cast<double>(limit->second.bytes))});
    }
    return table.render(style_);
  }

  std::string peak() {
    std::string text;
    const std::vector<Peak> peaks = overview_.peaks();
    for (const Peak& peak : peaks) {
      const bool is_told_above =
          !overview_.findings.empty() && overview_.findings[0].active() && overview_.findings[0].worst().peak;
      if (length_ == Length::kOneScreen && (&peak != tightest_peak(peaks) || is_told_above)) continue;
      Table table("rl", {format_bytes(static_cast<double>(peak.bytes)), describe_peak_heading(peak)});
      std::vector<PeakPart> parts = peak.parts;
      std::erase_if(parts, [&](const PeakPart& part) {
        return length_ == Length::kOneScreen && part.bytes < peak.bytes / 50;
      });
      for (const PeakPart& part : first(parts, 6)) {
        table.add({format_bytes(static_cast<double>(part.bytes)),
                   shortened(describe_part(peak, part), std::max<size_t>(style_.columns, 80) - 10)});
      }
      if (const std::string room = describe_room_for_batch(peak); !room.empty()) table.add({"", room});
      text += table.render(style_);
    }
    return text;
  }

  std::string growth() {
    // Less than this is lost in the sampler's error.
    constexpr double kLeastGrowth = kMiB;
    std::vector<LineGrowth> lines = overview_.lines;
    const bool grew = !lines.empty() && lines.front().tally.grown_bytes >= kLeastGrowth;
    if (!grew)
      std::ranges::stable_sort(lines, std::greater(),
                               [](const LineGrowth& line) { return line.tally.live_bytes; });
    if (length_ == Length::kOneScreen) {
      double all_live = 0;
      for (const LineGrowth& line : lines) all_live += line.tally.live_bytes;
      // A little growth must not hide the line that holds most.
      std::erase_if(lines, [&](const LineGrowth& line) {
        return grew && line.tally.grown_bytes < kLeastGrowth && 2 * line.tally.live_bytes <= all_live;
      });
    }
    double last_live = 0;
    for (const ProcessSummary& summary : overview_.summaries) {
      for (const SeriesSummary& series : summary.series)
        last_live += domain_of_series(series.name) == series.name
                         ? series.last * static_cast<double>(summary.members.size())
                         : 0;
    }
    const bool were_freed = last_live > 0 && std::ranges::any_of(lines, [&](const LineGrowth& line) {
                              return line.tally.live_bytes > 1.1 * last_live;
                            });
    Table table("rrll",
                {"grown", "live", "in",
                 cat("sites, by ", grew ? "growth" : "size", were_freed ? ", before they were freed" : "")});
    const bool ranked = std::ranges::any_of(
        overview_.run.processes, [](const ProcessRecord& process) { return process.identity.rank > 0; });
    for (const LineGrowth& line : first(lines, 5)) {
      const std::string ranks =
          ranked && !line.tally.ranks.empty() ? cat(" [", describe_ranks(line.tally.ranks), ']') : "";
      table.add({format_change(line.tally.grown_bytes), format_bytes(line.tally.live_bytes), line.family,
                 shortened(cat(line.place(), ranks), std::max<size_t>(style_.columns, 80) - 32)});
    }
    return table.render(style_);
  }

  std::string processes() {
    if (overview_.summaries.size() == 1) return "";
    constexpr size_t kRoom = 5;
    const bool all_fit = length_ == Length::kAll || overview_.summaries.size() <= kRoom;
    std::vector<const ProcessSummary*> summaries;
    for (const ProcessSummary& summary : overview_.summaries) summaries.push_back(&summary);
    const auto peak_of = [](const ProcessSummary* summary) {
      return summary->series.empty() ? 0 : summary->main_series()->peak;
    };
    if (!all_fit) std::ranges::stable_sort(summaries, std::greater(), peak_of);
    Table table("llrrrl", {all_fit ? "processes" : cat("largest of ", format_count(std::ssize(summaries))),
                           "host", "steps", "peak", "trend", "end"});
    for (const ProcessSummary* summary : first(summaries, kRoom)) {
      const SeriesSummary* series = summary->main_series();
      const int64_t steps = summary->lead().progress.steps;
      table.add({summary->name, shortened(printable(summary->lead().identity.host), 20),
                 steps > 0 ? format_count(steps) : "", series != nullptr ? format_bytes(series->peak) : "",
                 series != nullptr ? describe_trend(*series) : "",
                 summary->workers ? "" : describe_ending(summary->lead())});
    }
    return table.render(style_);
  }

  const Overview& overview_;
  const Style& style_;
  const Length length_;
  bool cut_ = false;
};

}  // namespace

std::string text_report(const Overview& overview, const Style& style, Length length) {
  return TextReport(overview, style, length).render();
}

}  // namespace memvigil
