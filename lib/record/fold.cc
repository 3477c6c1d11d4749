#include "record/fold.h"

#include <algorithm>
#include <map>

#include "base/text.h"

namespace memvigil {

bool is_worker(const ProcessRecord& process) {
  return process.identity.folded > 0 || contains(process.progress.label, "worker") ||
         (process.identity.forked && process.progress.steps == 0);
}

std::string worker_kind(std::string_view label) {
  const std::string_view kind = label.substr(0, label.find_last_not_of("0123456789 ") + 1);
  return std::string(kind.empty() ? "worker" : kind);
}

History join_histories(const std::vector<const ProcessRecord*>& processes) {
  constexpr double kStretches = History::kMaxPoints / 2.0;
  double start = processes.front()->identity.started;
  double end = start;
  for (const ProcessRecord* process : processes) {
    start = std::min(start, process->identity.started);
    for (const HistoryPoint& point : process->history.points())
      end = std::max(end, process->identity.started + point.seconds);
  }
  // Workers that run side by side must share their stretches, or the line would jump between them.
  const double width = std::max((end - start) / kStretches, 1.0);
  std::map<int, HistoryPoint> stretches;
  for (const ProcessRecord* process : processes) {
    for (HistoryPoint point : process->history.points()) {
      point.seconds += process->identity.started - start;
      const auto [stretch, is_new] =
          stretches.try_emplace(static_cast<int>(std::clamp(point.seconds / width, 0.0, kStretches)), point);
      point.seconds = std::max(point.seconds, stretch->second.seconds);
      if (!is_new) stretch->second.absorb(point);
    }
  }
  History joined;
  for (auto& [index, point] : stretches) joined.add(std::move(point));
  return joined;
}

}  // namespace memvigil
