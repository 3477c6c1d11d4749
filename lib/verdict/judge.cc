#include "verdict/judge.h"

#include <algorithm>
#include <cmath>
#include <mutex>

namespace memvigil {

Judge::Judge(const Settings& settings, Verdicts& verdicts, FindingStore& findings, GrowthProbes& probes,
             FitProbes* fit)
    : probes_(probes),
      fit_(fit),
      evidence_{.is_asked_for = settings.leak_min.bytes || settings.leak_min.share_of_headroom},
      verdicts_(verdicts),
      causes_(settings, probes),
      leaks_(settings, findings, probes),
      forecasts_(settings, findings, probes, fit) {}

void Judge::run(Round next) {
  evidence_.round = std::move(next);
  causes_.update(evidence_);
  limits_.update(evidence_);
  for (auto& [domain, facts] : evidence_.domains)
    facts.model = fit_ != nullptr && round().steps_taken == 0 ? fit_->need_of_model(domain) : std::nullopt;

  verdicts_ = judge(evidence_, verdicts_);

  leaks_.report(evidence_, verdicts_);
  leaks_.report_untold(evidence_, verdicts_);
  std::vector<RoomToSave> rooms;
  for (const auto& [domain, verdict] : verdicts_) {
    if (const auto room = room_to_save(round(), domain, verdict, probes_)) rooms.push_back(*room);
    forecasts_.report(round(), domain, verdict);
  }
  const std::lock_guard lock(room_mutex_);
  rooms_ = std::move(rooms);
}

// At once, since an alert that is held back for its holder must not go out if that acquits it.
void Judge::set_holder(const std::string& finding_id, const Holder& holder) {
  const auto index = leaks_.cause_of(finding_id);
  if (!index) return;
  Cause& cause = evidence_.causes[*index];
  cause.holder = holder;
  if (holder.form == Holder::Form::kCompileCache) cause.circumstances.cause.leak_class = LeakClass::kCache;
  if (holder.bound()) cause.bound = holder.bound();
  verdicts_ = judge(evidence_, verdicts_);
  leaks_.report(evidence_, verdicts_, index);
}

std::optional<LineId> Judge::line_of(const std::string& finding_id) const {
  const auto index = leaks_.cause_of(finding_id);
  return index ? evidence_.causes[*index].circumstances.cause.line : std::nullopt;
}

std::optional<double> Judge::steps_of_room(int64_t steps_taken, int64_t reserve) {
  const std::lock_guard lock(room_mutex_);
  std::optional<double> fewest;
  for (const RoomToSave& room : rooms_)
    fewest = std::min(room.steps_left(steps_taken, reserve), fewest.value_or(INFINITY));
  return fewest;
}

}  // namespace memvigil
