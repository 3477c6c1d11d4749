#include "verdict/verdict.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "detect/growth/policy.h"

namespace memvigil {
namespace {

using growth::Grounds;
using growth::Prospect;

// Processes that grow alike share what is left.
double own_share_of(const Forecast& forecast) {
  return std::clamp(forecast.own_share, 1 / growth::kMostColleagues, 1.0);
}

class Judgement {
 public:
  Judgement(const Evidence& evidence, const Verdicts& before) : evidence_(evidence), before_(before) {}

  Verdicts decide() && {
    for (const auto& [domain, facts] : evidence_.domains) rule_on_causes(domain);
    for (const auto& [domain, facts] : evidence_.domains) {
      const Tally tally = tally_for(domain);
      verdicts_[domain].judged = tally.judged;
      verdicts_[domain].kept = std::max(tally.kept, tally.quick_growth);
      if (round_.concludes) verdicts_[domain].untold = untold_in(domain);
      judge_threat(domain, tally);
    }
    return std::move(verdicts_);
  }

 private:
  // The active growth that counts against one domain's limits.
  struct Tally {
    JudgedGrowth judged;
    double kept = 0;
    double quick_growth = 0;
    double ignored = 0;
    double in_peaks = 0;
    double in_notes = 0;  // of those that are counted by the step
    double live_per_step = 0;
  };

  const Cause& cause(size_t index) const { return evidence_.causes[index]; }

  Ruling ruling_before(size_t index) const {
    const auto& rulings = verdict_on(before_, cause(index).leak.domain).rulings;
    return rulings.contains(index) ? rulings.at(index) : Ruling();
  }

  bool has_alert(Domain domain, const std::optional<Frame>& place = std::nullopt) const {
    return std::ranges::any_of(verdict_on(verdicts_, domain).rulings, [&](const auto& entry) {
      const Cause& one = cause(entry.first);
      return entry.second.is_alert && one.leak.active &&
             (!place || is_same_place(*place, one.blame.value_or(Frame())));
    });
  }

  bool awaits_holder(const Cause& one) const {
    constexpr double kSearchSeconds = 2;
    const bool is_young = round_.moment.seconds - one.found.seconds < kSearchSeconds ||
                          (one.leak.bytes_per_step &&
                           static_cast<double>(round_.steps_taken - one.found.step) < growth::kWarmUpSteps);
    return round_.may_find_holder && !one.holder && is_young;
  }

  Prospect prospect_of(const Cause& one, double all_grown) const {
    const Leak& leak = one.leak;
    std::optional<double> room;
    if (const auto budget = round_.tightest_budget(leak.domain)) {
      room = growth::share_room(static_cast<double>(budget->headroom()), one.grown(), all_grown);
      if (const Approach* first = first_approach(evidence_, leak.domain, leak.bytes_per_second))
        *room *= own_share_of(first->forecast);
    }
    return {.grown = one.grown(),
            .room = room,
            .per_step = leak.bytes_per_step,
            .live_per_step = leak.live_bytes_per_step(),
            .per_second = leak.bytes_per_second,
            .plan = round_.plan,
            .steps_taken = round_.steps_taken,
            .bound = one.bound,
            .grown_at_epoch_end = one.epoch.grown_at_end()};
  }

  growth::LeakFacts facts_of(const Cause& one) const {
    const Leak& leak = one.leak;
    // A kept segment of shared memory holds a descriptor too.
    const bool is_shared = one.circumstances.cause.leak_class == LeakClass::kShared;
    return {.steps = static_cast<double>(leak.until.step - leak.since.step),
            .holding = one.holder ? one.holder->holding : Holding::kUnknown,
            .awaits_holder = awaits_holder(one),
            .in_one_call = one.circumstances.in_one_call,
            .is_side_effect =
                leak.domain.counts_items() && is_shared && one.blame && has_alert(Domain::shm(), one.blame),
            .is_slight = leak.is_slight,
            .is_asked_for = evidence_.is_asked_for,
            .at_exit = round_.concludes};
  }

  // One bug often shows on several lines. Only holders tell two bugs apart, or a pace that is news.
  bool is_one_leak(const Cause& told, const Cause& other) const {
    constexpr double kPaceThatIsNews = 2;
    if (told.leak.bytes_per_step.has_value() != other.leak.bytes_per_step.has_value()) return false;
    if (told.holder && other.holder)
      return std::tie(told.holder->form, told.holder->scope, told.holder->path, told.holder->words) ==
             std::tie(other.holder->form, other.holder->scope, other.holder->path, other.holder->words);
    return other.leak.bytes_per_second < kPaceThatIsNews * told.leak.bytes_per_second;
  }

  void rule_on_causes(Domain domain) {
    std::map<size_t, Ruling>& rulings = verdicts_[domain].rulings;
    std::vector<size_t> active;
    double all_grown = 1;
    for (size_t index = 0; index < evidence_.causes.size(); ++index) {
      if (cause(index).leak.domain != domain) continue;
      rulings[index] = ruling_before(index);
      rulings[index].part_of.reset();
      if (!cause(index).leak.active) continue;
      active.push_back(index);
      if (rulings[index].grounds != Grounds::kBounded) all_grown += cause(index).grown();
    }
    std::ranges::stable_sort(active, std::greater(), [&](size_t index) {
      return std::pair(rulings[index].is_alert, cause(index).leak.bytes_per_second);
    });
    std::vector<size_t> alerts;
    for (const size_t index : active) {
      Ruling& ruling = rulings[index];
      ruling.prospect = prospect_of(cause(index), all_grown);
      ruling.grounds = growth::judge_leak(ruling.prospect, facts_of(cause(index)));
      if (ruling.is_alert) {
        ruling.is_alert = ruling.grounds != Grounds::kBounded;  // nothing else takes an alert back
      } else if (calls_for_alert(ruling.grounds)) {
        raise_or_join(index, ruling, alerts);
      }
      if (ruling.is_alert) alerts.push_back(index);
    }
    join_notes(active, rulings);
  }

  // Notes that have one variable tell of one leak, at its whole rate.
  void join_notes(const std::vector<size_t>& active, std::map<size_t, Ruling>& rulings) const {
    std::vector<size_t> notes;
    for (const size_t index : active) {
      Ruling& ruling = rulings[index];
      const auto& holder = cause(index).holder;
      if (ruling.is_alert || ruling.part_of || ruling.grounds == Grounds::kBounded || !holder ||
          holder->path.empty())
        continue;
      const auto told =
          std::ranges::find_if(notes, [&](size_t other) { return is_one_leak(cause(other), cause(index)); });
      if (told == notes.end()) {
        notes.push_back(index);
      } else {
        ruling.part_of = *told;
        ruling.grounds = Grounds::kPart;
      }
    }
  }

  void raise_or_join(size_t index, Ruling& ruling, const std::vector<size_t>& alerts) const {
    const Cause& one = cause(index);
    const auto told =
        std::ranges::find_if(alerts, [&](size_t other) { return is_one_leak(cause(other), one); });
    if (told != alerts.end()) {
      ruling.part_of = *told;
      ruling.grown_as_part = one.grown();
    }
    // The lines of one leak are not all seen to stop in the same round.
    const bool may_be_ending = alerts.empty() && !round_.concludes &&
                               one.grown() < (1 + growth::kGainAfterExcuse) * ruling.grown_as_part;
    ruling.is_alert = !ruling.part_of && !may_be_ending;
    if (!ruling.is_alert) ruling.grounds = Grounds::kPart;
  }

  Tally tally_for(Domain limited) const {
    Tally tally;
    for (const auto& [domain, facts] : evidence_.domains) {
      if (!counts_against(domain, limited)) continue;
      tally.quick_growth += facts.quick_growth;
      tally.ignored += facts.ignored;
      tally.in_peaks += facts.within_step;
      for (const auto& [index, ruling] : verdicts_.at(domain).rulings) {
        if (cause(index).leak.active) add_to(tally, cause(index), ruling);
      }
    }
    return tally;
  }

  void add_to(Tally& tally, const Cause& one, const Ruling& ruling) const {
    const double grown = one.grown();
    // A worker's alert does not wait for its holder, but the search runs there too.
    const bool is_sought =
        awaits_holder(one) || (round_.steps_taken == 0 && !one.holder &&
                               round_.moment.seconds - one.found.seconds < growth::kEnoughSeconds);
    if (ruling.grounds == Grounds::kBounded) {
      tally.judged.bounded += grown;
      tally.judged.to_come += std::max(one.bound.value_or(0) - grown, 0.0);
    } else if (!is_sought) {
      tally.judged.unbounded += grown;
    }
    // One buffer that fills was all asked for at once, and a device's stranded cache is not live.
    const bool is_peak = (ruling.grounds == Grounds::kPeak && !ruling.is_alert) ||
                         one.circumstances.cause.leak_class == LeakClass::kLateTouch;
    if (one.leak.series != SeriesKind::kIdle) (is_peak ? tally.in_peaks : tally.kept) += grown;
    if (!ruling.is_alert && ruling.prospect.live_per_step) {
      tally.in_notes += grown;
      tally.live_per_step += *ruling.prospect.live_per_step;
    }
  }

  double untold_in(Domain domain) const {
    const DomainEvidence& facts = evidence_.domains.at(domain);
    double active = 0;
    double stopped = 0;
    for (const auto& [index, ruling] : verdicts_.at(domain).rulings) {
      const Cause& one = cause(index);
      (one.leak.active || one.has_come_back ? active : stopped) +=
          one.leak.active ? one.grown() : one.still_held;
    }
    const double untold = std::max(facts.lasting_growth - facts.expected - active, stopped);
    // Less may be the error in the figures of those that are told.
    return untold >= growth::kExplainingShare * (untold + active + facts.expected) ? untold : 0;
  }

  const Approach* first_alarming(Domain domain) const {
    // A job that starts up opens files and starts threads as fast as any leak, so a count needs its alert.
    if (domain.counts_items() && !has_alert(domain)) return nullptr;
    const Approach* first = nullptr;
    for (const Approach& approach : evidence_.domains.at(domain).approaches) {
      // A worker's parent speaks for what they share, and outlives it.
      if (!approach.is_alarming || (round_.is_worker && approach.budget.sharers != Sharers::kProcess))
        continue;
      if (first == nullptr || approach.forecast.seconds_left() < first->forecast.seconds_left())
        first = &approach;
    }
    return first;
  }

  // What excuses most of the growth excuses the forecast.
  Prospect prospect_of(Domain domain, const Approach& approach, const Tally& tally) const {
    const Forecast& forecast = approach.forecast;
    const double share = own_share_of(forecast);
    const double own = share * forecast.grown;
    const bool notes_give_pace = tally.in_notes >= growth::kExplainingShare * own && !has_alert(domain);
    const bool is_bounded = tally.judged.bounded >= growth::kMostShare * own;
    return {.grown = forecast.grown,
            .room = static_cast<double>(forecast.outlook.headroom_bytes),
            .per_step = forecast.bytes_per_step,
            .live_per_step = notes_give_pace ? std::optional(tally.live_per_step / share) : std::nullopt,
            .per_second = forecast.bytes_per_second,
            .plan = round_.plan,
            .steps_taken = round_.steps_taken,
            .bound = is_bounded ? std::optional(forecast.grown + tally.judged.to_come / share) : std::nullopt,
            .grown_at_epoch_end = approach.grown_at_epoch_end};
  }

  bool is_due(Domain domain, Verdict& verdict, const Tally& tally) const {
    const Forecast& forecast = verdict.approach.forecast;
    if (growth::will_fit(verdict.prospect)) {
      verdict.excused_at = forecast.job_bytes;
      return false;
    }
    // How long loading takes depends on the machine. So by the clock, only a known cause brings an early
    // warning.
    const bool has_cause =
        tally.kept + tally.ignored >= growth::kExplainingShare * own_share_of(forecast) * forecast.grown;
    if (!forecast.bytes_per_step && !has_cause && forecast.share_gone() < growth::kAlarmingShareOfLoading)
      return false;
    // An excuse also ends when its growth does, which the forecaster may notice later. So more must be
    // gained.
    return !verdict.excused_at || has_alert(domain) ||
           forecast.job_bytes - *verdict.excused_at >=
               growth::kGainAfterExcuse * std::min(forecast.grown, verdict.prospect.room.value_or(0));
  }

  void judge_approach(Domain domain, const Approach& approach, const Tally& tally) {
    Verdict& verdict = verdicts_[domain];
    const Verdict& before = verdict_on(before_, domain);
    verdict.approach = approach;
    verdict.prospect = prospect_of(domain, approach, tally);
    if (before.approach.budget.limit.source == approach.budget.limit.source)
      verdict.excused_at = before.excused_at;
    verdict.is_due = is_due(domain, verdict, tally);
    const bool is_peak = !approach.forecast.bytes_per_step && before.threat != Threat::kGrowth &&
                         !has_alert(domain) && (round_.finding_step || tally.in_peaks > 0);
    // Nothing dies at --limit, so over_limit is soon enough.
    if (is_peak && approach.budget.sharers == Sharers::kJob &&
        approach.forecast.seconds_left() < growth::kSecondsToRead)
      verdict.is_due = false;
    if (verdict.is_due || before.threat == Threat::kGrowth)
      verdict.threat = is_peak ? Threat::kPeak : Threat::kGrowth;
  }

  // A job that is dying stops growing too, so that alone ends no threat.
  bool has_outlived(Domain domain, const Verdict& before, const Tally& tally) const {
    if (round_.is_failing) return false;
    if (round_.steps_taken > before.threatened.step && !round_.concludes && !round_.is_finalizing)
      return true;
    // A job that has finished is still warned of a leak, its own or its workers', for its longer runs.
    if (round_.concludes)
      return before.threat != Threat::kGrowth ||
             (before.approach.forecast.grows_here() && tally.kept + tally.ignored == 0);
    const auto budget = round_.tightest_budget(domain);
    if (round_.is_finalizing || before.threat == Threat::kModel || (budget && budget->is_nearly_spent()))
      return false;
    // A peak is built in fits and starts.
    return before.threat == Threat::kGrowth ||
           round_.moment.seconds - before.threatened.seconds >= growth::kEnoughSeconds;
  }

  void judge_threat(Domain domain, const Tally& tally) {
    Verdict& verdict = verdicts_[domain];
    const Verdict& before = verdict_on(before_, domain);
    const bool goes_on = !round_.concludes && !round_.is_finalizing;
    const bool was_sure = before.threat == Threat::kModel && before.model.is_sure && round_.steps_taken == 0;
    if (goes_on && !was_sure) {
      if (const Approach* first = first_alarming(domain)) judge_approach(domain, *first, tally);
      const auto& model = evidence_.domains.at(domain).model;
      if (model && (model->is_sure || (verdict.threat == Threat::kNone && before.threat != Threat::kPeak))) {
        verdict.threat = Threat::kModel;
        verdict.model = *model;
        verdict.is_due = true;
      }
    }
    verdict.threatened = {round_.steps_taken, round_.moment.seconds};
    if (verdict.threat != Threat::kNone || before.threat == Threat::kNone ||
        has_outlived(domain, before, tally))
      return;
    verdict.threat = before.threat;
    verdict.approach = before.approach;
    verdict.prospect = before.prospect;
    verdict.model = before.model;
    verdict.threatened = before.threatened;
  }

  const Evidence& evidence_;
  const Round& round_ = evidence_.round;
  const Verdicts& before_;
  Verdicts verdicts_;
};

}  // namespace

Verdicts judge(const Evidence& evidence, const Verdicts& before) {
  return Judgement(evidence, before).decide();
}

const Verdict& verdict_on(const Verdicts& verdicts, Domain domain) {
  static const Verdict& none = *new Verdict;  // the watcher outlives static objects
  const auto found = verdicts.find(domain);
  return found == verdicts.end() ? none : found->second;
}

const Approach* first_approach(const Evidence& evidence, Domain domain, double least_bytes_per_second) {
  const Approach* first = nullptr;
  for (const auto& [limited, facts] : evidence.domains) {
    for (const Approach& approach : facts.approaches) {
      if (!counts_against(domain, limited) || approach.forecast.bytes_per_second < least_bytes_per_second)
        continue;
      if (first == nullptr || approach.forecast.seconds_left() < first->forecast.seconds_left())
        first = &approach;
    }
  }
  return first;
}

}  // namespace memvigil
