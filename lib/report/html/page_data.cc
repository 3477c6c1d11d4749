#include "report/html/page_data.h"

#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <span>

#include "alert/peak_words.h"
#include "alert/ranks.h"
#include "alert/wording.h"
#include "base/text.h"
#include "base/units.h"
#include "record/json.h"
#include "report/table.h"
#include "report/words.h"

namespace memvigil {
namespace {

// Together these keep a page under 5 MiB.
constexpr size_t kMaxPageSummaries = 2200;
constexpr size_t kMaxChartNumbers = 260'000;
constexpr size_t kMaxDetailedSummaries = 12;
constexpr size_t kMaxPageFindings = 60;
constexpr size_t kMaxMarksPerSummary = 4;
constexpr size_t kMaxPageLines = 100;
constexpr size_t kMaxFlameSites = 600;
constexpr size_t kMaxFlameFrames = 4000;
constexpr size_t kMaxPageProblems = 50;

template <typename T>
std::span<const T> at_most(const std::vector<T>& items, size_t count) {
  return {items.data(), std::min(items.size(), count)};
}

std::string page_text(std::string_view text, size_t length = 400) {
  return shortened(printable(text), length);
}

int64_t in_kibibytes(double bytes) { return std::llround(std::clamp(bytes, -0x1p62, 0x1p62) / kKiB); }

// Columns of equal length. A series has null where it was not read.
Json chart_json(const ProcessSummary& summary, size_t max_points) {
  const History history = thinned(summary.history(), max_points);
  Json chart = {{"steps", Json::array()},
                {"seconds", Json::array()},
                {"phases", Json::object()},
                {"series", Json::object()}};
  for (const HistoryPoint& point : history.points()) {
    if (!point.phase.empty() && max_points >= History::kMaxPoints)
      chart["phases"][cat(chart["steps"].size())] = page_text(point.phase, 30);
    chart["steps"].push_back(point.step);
    chart["seconds"].push_back(std::round(point.seconds * 100) / 100);
    for (const SeriesSummary& series : summary.series) {
      const auto range = point.series.find(series.name);
      const bool known = range != point.series.end();
      Json& columns = chart["series"][printable(series.name)];
      columns[0].push_back(known ? Json(in_kibibytes(static_cast<double>(range->second.low))) : Json());
      columns[1].push_back(known ? Json(in_kibibytes(static_cast<double>(range->second.high))) : Json());
    }
  }
  return chart;
}

class PageData {
 public:
  explicit PageData(const Overview& overview)
      : overview_(overview), groups_(at_most(overview.findings, kMaxPageFindings)) {
    choose_summaries();
  }

  Json json() const {
    Json page = {{"verdict", overview_.verdict()},
                 {"healthy", overview_.tone() == Tone::kGood},
                 {"command", shortened(overview_.command(), 600)},
                 {"facts",
                  {overview_.extent(), overview_.ending(), cat("started ", overview_.started()),
                   cat("run ", page_text(overview_.run.id))}},
                 {"version", MEMVIGIL_VERSION},
                 {"focus", positions_.at(&overview_.focus())},
                 {"failed_domain", failed_domain()},
                 {"notices", notices()},
                 {"findings", Json::array()},
                 {"summaries", summaries()},
                 {"peaks", peaks()},
                 {"lines", lines()},
                 {"flame", flame()}};
    for (const FindingGroup& group : groups_) page["findings"].push_back(finding(group));
    return page;
  }

 private:
  // The summaries that matter most are always on the page, and in full detail.
  void choose_summaries() {
    detailed_ = {&overview_.focus(), &overview_.main_summary()};
    std::set<const ProcessSummary*> chosen = detailed_;
    for (const FindingGroup& group : groups_) {
      chosen.insert(group.members.front().summary);
      if (detailed_.size() < kMaxDetailedSummaries) detailed_.insert(group.members.front().summary);
    }
    for (const bool workers : {false, true}) {
      for (const ProcessSummary& summary : overview_.summaries) {
        if (summary.workers == workers && chosen.size() < kMaxPageSummaries) chosen.insert(&summary);
      }
    }
    for (const ProcessSummary* summary : chosen) positions_.emplace(summary, positions_.size());
  }

  Json notices() const {
    Json notices = Json::array();
    for (const std::string& problem : at_most(overview_.run.problems, kMaxPageProblems))
      notices.push_back(page_text(problem));
    const auto note_left_out = [&](size_t all, size_t shown, std::string_view what) {
      if (all > shown)
        notices.push_back(
            cat(all - shown, " more ", what, " are left out of this page; --json has them all"));
    };
    note_left_out(overview_.run.problems.size(), kMaxPageProblems, "problems");
    note_left_out(overview_.findings.size(), groups_.size(), "findings");
    note_left_out(overview_.summaries.size(), positions_.size(), "processes");
    for (const std::string& gap : overview_.gaps()) notices.push_back(page_text(gap));
    return notices;
  }

  Json finding(const FindingGroup& group) const {
    constexpr size_t kLabelWidth = 8;
    const Finding& worst = group.worst();
    Json details = Json::array();
    const std::vector<std::string> lines =
        absl::StrSplit(describe_details(group.annotated()), '\n', absl::SkipEmpty());
    for (const std::string& line : at_most(lines, 40)) {
      details.push_back(
          Json::array({page_text(trim(line.substr(0, kLabelWidth))), page_text(line.substr(kLabelWidth))}));
    }
    return {{"kind", name_of(worst.kind)},
            {"heading", group.heading()},
            {"active", group.active()},
            {"urgent", group.is_active_alert()},
            {"message", page_text(worst.message)},
            {"who", page_text(group.who)},
            {"details", details},
            {"left", page_text(worst.left)},
            {"summary", positions_.at(group.members.front().summary)}};
  }

  // Where each summary raised each finding: [finding, domain, step, seconds, bytes per step, per second].
  std::map<const ProcessSummary*, Json> marks() const {
    std::map<const ProcessSummary*, Json> marks;
    for (size_t index = 0; index < groups_.size(); ++index) {
      for (const auto& [summary, process, found] : groups_[index].members) {
        Json& list = marks[summary];
        if (list.size() >= kMaxMarksPerSummary || (!list.empty() && list.back()[0] == index)) continue;
        const double offset = process->identity.started - summary->lead().identity.started;
        const auto rate = [active = found->active](std::optional<double> bytes) {
          return active ? std::round(bytes.value_or(0)) : 0;
        };
        list.push_back({index, found->domain.name(), found->step.value_or(0),
                        std::round((offset + found->seconds) * 100) / 100, rate(found->bytes_per_step),
                        rate(found->bytes_per_second)});
      }
    }
    return marks;
  }

  Json summaries() const {
    size_t columns = 0;
    for (const auto& [summary, position] : positions_) columns += 2 + 2 * summary->series.size();
    const size_t shared_points = std::min(kMaxChartNumbers / columns, History::kMaxPoints);
    std::map<const ProcessSummary*, Json> summary_marks = marks();
    Json summaries = Json::array();
    for (const auto& [summary, position] : positions_) {
      Json json = summary_row(*summary);
      json["chart"] = chart_json(*summary, detailed_.contains(summary) ? History::kMaxPoints : shared_points);
      json["marks"] = summary_marks.contains(summary) ? std::move(summary_marks[summary]) : Json::array();
      summaries.push_back(std::move(json));
    }
    return summaries;
  }

  static Json summary_row(const ProcessSummary& summary) {
    const ProcessRecord& lead = summary.lead();
    const SeriesSummary* series = summary.main_series();
    Json row = {{"name", page_text(summary.name, 80)},
                {"host", page_text(lead.identity.host, 64)},
                {"workers", summary.workers},
                {"steps", lead.progress.steps},
                {"limits", Json::object()}};
    if (summary.count == 1) row["end"] = describe_ending(lead);
    if (summary.count == 1 && lead.identity.rank) row["pid"] = lead.identity.pid;
    if (!lead.identity.rank) row["command"] = page_text(lead.identity.command, 80);
    if (series != nullptr) {
      row.update({{"main", printable(series->name)},
                  {"peak", series->peak},
                  {"trend", describe_trend(*series)},
                  {"rate", std::round(series->bytes_per_second.value_or(0))}});
    }
    for (const auto& [domain, limit] : lead.progress.limits) {
      row["limits"][printable(domain)] = {limit.bytes, page_text(limit.source, 40)};
    }
    return row;
  }

  // Null unless the first finding is that memory ran out.
  Json failed_domain() const {
    if (groups_.empty() || !groups_[0].is_active_alert()) return nullptr;
    const Finding& first = groups_[0].worst();
    return first.peak || first.kind == Kind::kAllocFailed || first.kind == Kind::kOversized
               ? Json(first.domain.name())
               : Json();
  }

  Json peaks() const {
    constexpr size_t kMaxPageParts = 24;
    const ProcessRecord& shown = overview_.focus().lead();
    const FindingGroup* fatal =
        groups_.empty() || !groups_[0].active() || !groups_[0].worst().peak ? nullptr : groups_.data();
    Json peaks = Json::array();
    for (const Peak& peak : overview_.peaks()) {
      Json parts = Json::array();
      for (const PeakPart& part : at_most(peak.parts, kMaxPageParts)) {
        parts.push_back({{"role", kRoleNames[static_cast<size_t>(part.role)]},
                         {"bytes", part.bytes},
                         {"text", page_text(describe_part(peak, part))}});
      }
      Json json = {{"domain", peak.domain.name()},
                   {"heading", page_text(describe_peak_heading(peak))},
                   {"bytes", peak.bytes},
                   {"parts", parts},
                   {"to_come", peak.gradients_to_come + peak.optimizer_to_come},
                   {"room", peak.room.value_or(0)},
                   {"batch", page_text(describe_room_for_batch(peak))}};
      if (peak.refused)
        json["refused"] = {{"bytes", peak.refused->bytes}, {"text", page_text(describe_refused(peak))}};
      // The last readings of a job that died fall short of its peak, so the chart is told where that was.
      if (fatal != nullptr && peaks.empty()) {
        const double offset = fatal->members.front().process->identity.started - shown.identity.started;
        json["seconds"] = std::max(offset + fatal->worst().seconds, 0.0);
      }
      peaks.push_back(std::move(json));
    }
    return peaks;
  }

  Json lines() const {
    Json lines = Json::array();
    for (const LineGrowth& line : at_most(overview_.lines, kMaxPageLines)) {
      lines.push_back({{"place", page_text(line.place())},
                       {"file", page_text(line.blame.file)},
                       {"domain", line.family},
                       {"grown", line.tally.grown_bytes},
                       {"live", line.tally.live_bytes},
                       {"ranks", line.tally.ranks.empty() ? "" : describe_ranks(line.tally.ranks)}});
    }
    return lines;
  }

  // Stacks are outermost first, as positions in a table of [text, is the user's own].
  Json flame() const {
    std::vector<const RunSite*> ranked;
    for (const RunSite& site : overview_.run.sites) ranked.push_back(&site);
    std::ranges::stable_sort(ranked, std::greater(), [](const RunSite* site) {
      return site->tally.grown_bytes + site->tally.live_bytes;
    });
    std::map<std::string, size_t> frame_positions;
    Json frames = Json::array();
    Json sites = Json::array();
    for (const RunSite* site : at_most(ranked, kMaxFlameSites)) {
      if (frames.size() >= kMaxFlameFrames) break;
      Json stack = Json::array();
      for (const Frame& frame : at_most(site->stack, 160)) {
        const auto [entry, is_new] =
            frame_positions.try_emplace(page_text(describe_frame(frame), 140), frames.size());
        if (is_new) frames.push_back({entry->first, frame.user ? 1 : 0});
        stack.insert(stack.begin(), entry->second);
      }
      sites.push_back({{"domain", site->family},
                       {"grown", site->tally.grown_bytes},
                       {"live", site->tally.live_bytes},
                       {"stack", stack}});
    }
    return {{"frames", frames}, {"sites", sites}};
  }

  const Overview& overview_;
  const std::span<const FindingGroup> groups_;
  std::map<const ProcessSummary*, size_t> positions_;
  std::set<const ProcessSummary*> detailed_;
};

}  // namespace

std::string page_data(const Overview& overview) { return json_text(PageData(overview).json()); }

}  // namespace memvigil
