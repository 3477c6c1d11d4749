#include "monitors/live_growth.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/files.h"
#include "base/text.h"
#include "intake/java_events.h"
#include "runtime/process_state.h"
#include "stack/python_frames.h"
#include "track/tracker.h"

namespace memvigil {
namespace {

// Jobs run compilers, which grow steadily for seconds and then exit.
bool runs_a_build_tool() {
  const std::string path = read_link("/proc/self/exe");
  const auto tools =
      split("cc1 cc1plus lto1 as ld lld mold clang rustc cicc ptxas nvlink cudafe++ llc git", " ");
  // As in "x86_64-linux-gnu-ld.bfd" and "clang-19".
  std::string_view name = base_name(path);
  if (const size_t target = name.rfind("-gnu-"); target != std::string_view::npos)
    name.remove_prefix(target + 5);
  return std::ranges::count(
             tools, name.substr(0, std::min(name.find('.'), name.find_last_not_of("-0123456789") + 1))) > 0;
}

bool is_failing(const MonitorContext& context) {
  return context.exit_code.value_or(0) != 0 ||
         std::ranges::any_of(context.findings.all(), [](const Finding& finding) {
           return finding.active && (finding.kind == Kind::kAllocFailed || finding.kind == Kind::kOversized);
         });
}

}  // namespace

LiveGrowth::LiveGrowth(MonitorContext& context, RunWriter& writer, FitProbes& fit)
    : context_(context),
      is_build_tool_(runs_a_build_tool()),
      judge_(context.settings, context.verdicts, context.findings, *this, &fit) {
  if (context.settings.record) recorder_.emplace(context, writer);
}

void LiveGrowth::observe(const Observation& observation) {
  observations_.push_back(observation);
  // No hook sees a context grow, but it takes the same room.
  for (DomainLevel& level : observations_.back().domains) {
    const auto grown = context_.context_growth.find(level.domain);
    if (grown == context_.context_growth.end()) continue;
    level.floor += grown->second;
    level.peak += grown->second;
  }
  if (observation.at_step || !python_is_finalizing()) explainers_.observe(observation);
}

void LiveGrowth::run_round(bool concludes) {
  Round round = read_round(concludes);
  if (is_rebound()) cross_check_.add(context_.now, context_.gauges.memory());
  // If each process of a pool read all the others, the cost would grow with the square of their number.
  const bool has_cause = context_.steps.role == ProcessRole::kMain || !context_.findings.all().empty();
  if ((!round.is_worker && has_cause) || context_.settings.limit) context_.gauges.follow_tree();
  if (recorder_) recorder_->begin_round(round);
  judge_.run(std::move(round));
  explainers_.end_round();
  if (recorder_) recorder_->end_round(judge_.round());
  if (shares_bounds()) bounds_.tell(context_.verdict(Domain::host()).judged, context_.now);
}

bool LiveGrowth::shares_bounds() const {
  return context_.settings.checkpoint_and_stop &&
         (judge_.round().has_other_processes || judge_.round().is_worker || context_.identity.rank);
}

std::optional<JudgedGrowth> LiveGrowth::judged_elsewhere() {
  return shares_bounds() ? bounds_.ask(context_.now) : JudgedGrowth();
}

Round LiveGrowth::read_round(bool concludes) {
  const StepState& steps = context_.steps;
  const Gauges& gauges = context_.gauges;
  Round round{.observations = std::exchange(observations_, {}),
              .moment = {steps.step, context_.now},
              .steps_taken = steps.taken,
              .finding_step = context_.new_finding(Kind::kLeak, Domain::host()).step,
              .concludes = concludes,
              .is_training = steps.is_training(),
              .is_worker = serves_a_trainer(steps.role),
              .is_build_tool = is_build_tool_,
              .is_finalizing = python_is_finalizing(),
              .is_failing = is_failing(context_),
              .has_other_processes = context_.identity.forked || gauges.tree().size() > 1,
              .may_find_holder =
                  context_.settings.holders && ((steps.has_bindings && steps.taken > 0) || java_heap_limit()),
              .others_bytes = gauges.tree().others_bytes(),
              .promised_bytes = gauges.memory().data + gauges.memory().shared,
              .input_bytes = gauges.input_bytes(),
              .plan = steps.plan,
              .budgets = gauges.budgets()};
  if (!round.finding_step && steps.is_training() && LockedTracker()->sites.peaks().is_training())
    round.finding_step = 0;
  // What a pool has reserved is no promise that it will stop there.
  if (explainers_.have_found_pool()) round.promised_bytes = 0;
  round.budgets.erase(Domain::pinned());
  std::erase_if(round.budgets[Domain::shm()],
                [](const Budget& budget) { return budget.sharers != Sharers::kFileSystem; });
  normalize(round);
  return round;
}

std::optional<LeakCircumstances> LiveGrowth::evidence_of(const Leak& leak, bool at_once) {
  auto evidence = cross_check_.denies(leak, at_once) ? std::nullopt : explainers_.explain(leak, at_once);
  if (recorder_)
    recorder_->add(EvidenceAnswer{leak.domain, leak.line, static_cast<int>(leak.series), true, evidence});
  return evidence;
}

GrowthSource LiveGrowth::source_of(Domain domain, double least_bytes) {
  const ProcessTree& tree = context_.gauges.tree();
  const auto grower = tree.largest_grower().value_or(ProcessTree::Grower());
  GrowthSource source{
      .processes = static_cast<int64_t>(tree.size()), .other_pid = grower.pid, .other_bytes = grower.bytes};
  const auto weight = [&](const TracedSite& traced) {
    return counts_against(traced.site.domain, domain) ? traced.site.grown_bytes + traced.unlisted_grown_bytes
                                                      : 0;
  };
  auto sites = LockedTracker()->sites.leading_sites(4);
  const auto leader = std::ranges::max_element(sites, {}, weight);
  // No site's live bytes explain growth that only the kernel sees.
  if (leader != sites.end() && static_cast<double>(weight(*leader)) >= least_bytes &&
      (domain != Domain::host() || !explainers_.watch_pages()))
    source.stack = context_.code.name(leader->trace);
  if (recorder_) recorder_->add(SourceAnswer{domain, source});
  return source;
}

bool LiveGrowth::speaks_for(Domain domain, const Budget& budget, double job_bytes) {
  const bool speaks = claim(domain, budget, job_bytes);
  if (recorder_) recorder_->add(SpeakerAnswer{domain, speaks});
  return speaks;
}

bool LiveGrowth::claim(Domain domain, const Budget& budget, double job_bytes) {
  context_.gauges.follow_tree();
  const bool is_alone =
      context_.gauges.tree().size() <= 1 && !context_.identity.rank && !is_worker(context_.steps.role);
  if (budget.sharers == Sharers::kProcess || is_alone) return true;
  Speaker& speaker = speakers_[{domain, budget.limit.source}];
  // A speaker that dies may take the growth with it, so only a new high is cause to succeed it.
  const bool is_news = job_bytes > speaker.highest_unspoken;
  if (!is_news && !speaker.role.is_asking() && !speaker.role.is_held()) return false;
  speaker.highest_unspoken = std::max(speaker.highest_unspoken, job_bytes);
  if (!context_.peers.directory_is_ready()) context_.wants_record = true;
  const char* limit_name = budget.sharers == Sharers::kFileSystem ? "shm" : "host";
  if (!speaker.role.claim(context_.peers, limit_name, context_.now)) return false;
  if (!speaker.role.was_refused() || speaker.takeover == Takeover::kDone) return true;
  // The last reading may still count the speaker that has died.
  if (speaker.takeover == Takeover::kNotBegun) {
    context_.gauges.expire_tree();
    speaker.takeover = Takeover::kTreeExpired;
    return false;
  }
  if (is_news) speaker.takeover = Takeover::kDone;
  return is_news;
}

}  // namespace memvigil
