#include "monitors/leak/leak_monitor.h"

#include <algorithm>
#include <cmath>

#include "alert/leak_words.h"
#include "base/files.h"
#include "base/text.h"
#include "monitors/leak/leak_evidence.h"
#include "stack/python_frames.h"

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

void add_up(Leak& sum, const Leak& part) {
  if (part.active != sum.active) {
    if (part.active) sum = part;
    return;
  }
  sum.bytes += part.bytes;
  sum.bytes_per_second += part.bytes_per_second;
  if (sum.bytes_per_step) *sum.bytes_per_step += part.bytes_per_step.value_or(0);
}

}  // namespace

LeakMonitor::LeakMonitor(MonitorContext& context, const ForecastMonitor& forecasts)
    : context_(context),
      forecasts_(forecasts),
      detector_(context.settings.leak_min),
      is_build_tool_(runs_a_build_tool()) {}

void LeakMonitor::observe(const Observation& observation) {
  // An interpreter that shuts down frees everything, leaks too.
  if (!observation.at_step && (is_build_tool_ || python_is_finalizing())) return;
  if (context_.steps.is_training()) detector_.expect_steps();
  detector_.observe(observation);
  objects_.observe(observation);
}

void LeakMonitor::conclude() {
  detector_.conclude();
  publish(true);
}

void LeakMonitor::set_figures(Finding& finding, const Leak& leak) const {
  finding.active = leak.active;
  finding.bytes = leak.bytes;
  finding.bytes_per_step = leak.bytes_per_step;
  finding.bytes_per_second = leak.bytes_per_second;
  word_leak_figures(finding, leak, context_.gauges.tightest_budget(leak.domain));
  // All that grows shares the headroom, and what is allocated need not all be touched.
  if (finding.left.empty()) return;
  if (auto left = forecasts_.describe_time_left(leak.domain, leak.bytes_per_second / 8)) {
    finding.left = std::move(*left);
  } else if (!leak.domain.is_device() && (context_.identity.forked || context_.gauges.tree().size() > 1)) {
    finding.left += ", if no other process grows";
  }
}

// Leaks that are blamed on one place are one finding, however many stacks lead there.
void LeakMonitor::publish(bool exact) {
  std::map<std::string, Leak> sums;
  for (const Leak& leak : detector_.leaks()) {
    auto known = finding_of_leak_.find(leak.number);
    if (known == finding_of_leak_.end()) {
      const auto evidence = settled_evidence(leak, exact);
      if (!evidence) continue;
      known = finding_of_leak_.emplace(leak.number, open_finding(leak, *evidence)).first;
    }
    if (known->second.empty()) continue;
    if (const auto [sum, is_first] = sums.try_emplace(known->second, leak); !is_first)
      add_up(sum->second, leak);
  }
  for (const auto& [id, sum] : sums) refresh(id, sum, exact);
}

// None yet while Python's objects are being sampled.
std::optional<LeakCircumstances> LeakMonitor::settled_evidence(const Leak& leak, bool at_once) {
  const bool has_sampled = objects_.is_running();
  if (has_sampled && !at_once && !objects_.has_seen_enough()) return std::nullopt;
  if (auto site = has_sampled ? objects_.stop() : std::nullopt) {
    keeper_of_objects_ = context_.name_sites({std::move(*site)}, NamingEffort::kThorough).front();
  }
  LeakCircumstances evidence = gather_evidence(leak, context_);
  if (evidence.site.origin != Origin::kPythonArena || evidence.cause.leak_class != LeakClass::kHeap)
    return evidence;
  if (!has_sampled && !at_once && leak.active && objects_.start(leak.bytes_per_second)) return std::nullopt;
  evidence.objects_sampled = keeper_of_objects_.has_value();
  if (keeper_of_objects_) evidence.site.stack = keeper_of_objects_->stack;
  return evidence;
}

std::string LeakMonitor::open_finding(const Leak& leak, const LeakCircumstances& evidence) {
  if (is_expected_growth(evidence.site, context_.settings.ignore)) return {};
  Finding finding = context_.new_finding(Kind::kLeak, leak.domain);
  if (finding.step) finding.step = leak.raised.step;
  finding.seconds = leak.raised.seconds;
  finding.leak_class = evidence.cause.leak_class;
  finding.phase = evidence.site.phase;
  finding.stack = evidence.site.stack;
  finding.blame = blame_of(finding.stack);
  for (const Finding& other : context_.findings.all()) {
    if (other.kind == Kind::kLeak && other.domain == finding.domain && other.blame && finding.blame &&
        is_same_place(*other.blame, *finding.blame) &&
        (other.leak_class == finding.leak_class || (other.active && leak.line))) {
      return other.id;
    }
  }
  word_leak_cause(finding, evidence);
  // A leak may have come and gone among the observations of one round.
  Leak as_raised = leak;
  as_raised.active = true;
  set_figures(finding, as_raised);
  const bool may_find_holder =
      context_.settings.holders && context_.steps.has_bindings && context_.steps.taken > 0;
  return context_.findings.put(finding, may_find_holder ? Publish::kAfterHolder : Publish::kOnChange);
}

void LeakMonitor::refresh(const std::string& id, const Leak& leak, bool exact) {
  const Finding& known = *context_.findings.find(id);
  // A finding is a long record, so it is written again only for a change that one would notice.
  const double change = std::abs(static_cast<double>(leak.bytes) / static_cast<double>(known.bytes) - 1);
  if (known.active == leak.active && (!known.active || (!exact && change < 0.05))) return;
  Finding finding = known;
  set_figures(finding, leak);
  context_.findings.put(finding);
}

bool LeakMonitor::set_holder(const std::string& id, const std::string& holder, const char* advice,
                             std::optional<LeakClass> leak_class) {
  constexpr size_t kLongestText = 1000;
  const Finding* known = context_.findings.find(id);
  if (known == nullptr || known->kind != Kind::kLeak) return false;
  Finding finding = *known;
  finding.holder = holder.substr(0, kLongestText);
  if (leak_class && leak_class != finding.leak_class) {
    finding.leak_class = leak_class;
    word_leak_cause(finding, {.has_steps = true});
  }
  if (advice != nullptr) finding.advice = std::string_view(advice).substr(0, kLongestText);
  context_.findings.put(finding);
  return true;
}

}  // namespace memvigil
