#include "report/status_report.h"

#include <algorithm>
#include <array>

#include "alert/thread_words.h"
#include "alert/wording.h"
#include "base/text.h"
#include "base/units.h"
#include "report/table.h"

namespace memvigil {
namespace {

constexpr size_t kStatusRows = 16;
constexpr size_t kStatusStacks = 12;
constexpr size_t kStatusLibraryFrames = 4;

std::string bytes_in(const Progress& progress, const std::string& series) {
  const auto found = progress.bytes.find(series);
  return found == progress.bytes.end() ? "" : format_bytes(static_cast<double>(found->second));
}

std::string device_bytes_in(const Progress& progress) {
  int64_t total = 0;
  for (const auto& [series, bytes] : progress.bytes)
    total += series.starts_with("device:") && !contains(series, ".") ? bytes : 0;
  return total == 0 ? "" : format_bytes(static_cast<double>(total));
}

std::vector<std::string> status_row(const ProcessRecord& process, const ProcessView* view) {
  const Progress& progress = process.progress;
  const auto limit = progress.limits.find("host");
  const int64_t steps = view != nullptr ? view->steps : progress.steps;
  const std::string doing(view != nullptr ? describe_wait(view->threads.front().wait) : "no answer");
  return {describe_process(process.identity, progress.label),
          steps > 0 ? format_count(steps) : "",
          view != nullptr && view->seconds_since_step ? cat(format_seconds(*view->seconds_since_step), " ago")
                                                      : "",
          bytes_in(progress, "host.resident"),
          limit == progress.limits.end() ? "" : format_bytes(static_cast<double>(limit->second.bytes)),
          device_bytes_in(progress),
          cat(doing, progress.phase.empty() ? "" : cat(" (", printable(progress.phase), ')'))};
}

std::vector<std::string> watch_row(const ProcessRecord& process) {
  constexpr size_t kTrendPoints = 24;
  constexpr std::array<std::string_view, 8> kBars{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::vector<int64_t> levels;
  for (const HistoryPoint& point : process.history.points()) {
    if (point.series.contains("host.resident")) levels.push_back(point.series.at("host.resident").high);
  }
  std::string trend;
  const size_t bars = std::min(levels.size(), kTrendPoints);
  for (size_t bar = 1; bar <= bars; ++bar) {
    const int64_t level = std::max<int64_t>(levels[bar * levels.size() / bars - 1], 0);
    trend += kBars[static_cast<size_t>(
        level / (std::max<int64_t>(std::ranges::max(levels), 0) / std::ssize(kBars) + 1))];
  }
  std::vector<std::string> row = status_row(process, nullptr);
  row[2] = printable(process.progress.phase);
  row.back() = trend;
  return row;
}

std::string status_processes(const Run& run, Table table, const auto& row_of, const Style& style,
                             bool in_full) {
  std::vector<const ProcessRecord*> running;
  for (const ProcessRecord& process : run.processes) {
    if (has_not_ended(process)) running.push_back(&process);
  }
  std::ranges::stable_sort(running, {}, [](const ProcessRecord* process) {
    return std::pair(process->progress.steps == 0, process->identity.rank);
  });
  const size_t shown = in_full ? running.size() : std::min(running.size(), kStatusRows);
  for (size_t index = 0; index < shown; ++index) table.add(row_of(*running[index]));
  return cat(table.render(style),
             shown < running.size() ? cat("and ", running.size() - shown, " more: --all\n") : "");
}

std::string status_heading(const Overview& overview, const Style& style, bool is_running) {
  return cat(
      style.paint(overview.tone(), overview.verdict()), '\n', shortened(overview.command(), style.columns),
      '\n',
      style.paint(Tone::kFaint, cat(overview.extent(), "; ", is_running ? "running" : overview.ending())),
      '\n');
}

std::string status_findings(const Overview& overview, const Style& style) {
  std::string text;
  bool has_forecast = false;
  for (const FindingGroup& group : overview.findings) {
    if (!group.active()) continue;
    Finding finding = group.annotated();
    finding.threads.clear();  // the present ones follow
    has_forecast = has_forecast || finding.kind == Kind::kOomForecast || !finding.left.empty();
    text += cat('\n', style.paint(finding.is_note() ? Tone::kWarning : Tone::kBad, cat(group.heading(), ':')),
                ' ', printable(finding.message), " [", group.who, "]\n", describe_details(finding));
  }
  const bool is_over = std::ranges::none_of(overview.run.processes, has_not_ended);
  return has_forecast || is_over ? text : cat(text, "\nforecast: no limit is in sight\n");
}

// Of each run of libraries' frames, only the first few.
std::string status_stack(const Stack& stack, const Style& style, bool in_full) {
  std::string text;
  size_t in_libraries = 0;
  for (const Frame& frame : stack) {
    in_libraries = frame.user ? 0 : in_libraries + 1;
    if (in_full || in_libraries <= kStatusLibraryFrames) {
      text +=
          cat("    ", frame.user ? describe_frame(frame) : style.paint(Tone::kFaint, describe_frame(frame)),
              '\n');
    } else if (in_libraries == kStatusLibraryFrames + 1) {
      text += "    ...\n";
    }
  }
  return text;
}

std::string status_threads(const std::vector<ProcessView>& answers, const Style& style, bool in_full) {
  const std::vector<ThreadGroup> groups = groups_of(answers);
  std::string text;
  size_t count = 0;
  for (const ThreadGroup& group : groups) {
    if (group.stack.empty() || (++count > kStatusStacks && !in_full)) continue;
    text += cat('\n', style.paint(Tone::kStrong, group.who), ": ", describe_wait(group.wait), '\n',
                status_stack(group.stack, style, in_full));
  }
  if (count > kStatusStacks && !in_full)
    text += cat("\nand ", count - kStatusStacks, " more stacks: --all\n");
  const std::string rest = describe_frameless(groups);
  return rest.empty() ? text : cat(text, '\n', rest, '\n');
}

}  // namespace

bool has_not_ended(const ProcessRecord& process) { return !process.ending && process.identity.folded == 0; }

const ProcessView* answer_of(const ProcessRecord& process, const std::vector<ProcessView>& answers) {
  const auto found = std::ranges::find_if(answers, [&](const ProcessView& view) {
    return view.pid == process.identity.pid && view.host == process.identity.host;
  });
  return found == answers.end() || process.ending ? nullptr : &*found;
}

std::vector<ThreadGroup> groups_of(const std::vector<ProcessView>& answers) {
  std::vector<const ProcessView*> views;
  for (const ProcessView& view : answers) views.push_back(&view);
  return group_threads(views);
}

std::string status_text(const Overview& overview, const std::vector<ProcessView>& answers, const Style& style,
                        bool in_full) {
  const auto row_of = [&](const ProcessRecord& process) {
    return status_row(process, answer_of(process, answers));
  };
  const Table table("lrrrrrl", {"process", "step", "last", "resident", "limit", "device", "now"});
  return cat(status_heading(overview, style, !answers.empty()),
             status_processes(overview.run, table, row_of, style, in_full), status_findings(overview, style),
             status_threads(answers, style, in_full));
}

std::string watch_text(const Overview& overview, const Style& style, bool in_full, bool is_over) {
  const Table table("lrlrrrl",
                    {"process", "step", "phase", "resident", "limit", "device", "resident so far"});
  return cat(status_heading(overview, style, !is_over),
             status_processes(overview.run, table, watch_row, style, in_full),
             status_findings(overview, style));
}

}  // namespace memvigil
