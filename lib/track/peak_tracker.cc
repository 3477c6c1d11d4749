#include "track/peak_tracker.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/clock.h"
#include "base/units.h"

namespace memvigil {
namespace {

constexpr int64_t kSmallestListedPeak = 4 * kMiB;
// Sites are listed again after a rise by one part in so many: as a rule, and when the phase has changed.
constexpr int64_t kRiseForSites = 24;
constexpr int64_t kRiseForSitesOfNewPhase = 256;

// A step is counted from within its first optimizer. What the optimizers allocate after that, and before the
// next pass, still belongs to it. `now` has the steps that were taken at the latest pass.
void date_peak(PeakTracker::Followed& followed) {
  Anatomy& peak = followed.peak;
  if (peak.phase == kOptimizerPhase && followed.now.steps_taken < peak.steps_taken) --peak.step;
}

}  // namespace

PeakTracker::Followed* PeakTracker::follow(Domain domain) {
  Followed* followed = domains_[domain.index()].get();
  return followed != nullptr ? followed : begin_following(domain);
}

[[gnu::noinline]] PeakTracker::Followed* PeakTracker::begin_following(Domain domain) {
  if (domain != Domain::host() && !domain.is_device()) return nullptr;
  return (domains_[domain.index()] = std::make_unique<Followed>(Followed{{domain}, {domain}})).get();
}

void PeakTracker::change(Domain domain, const Purpose& purpose, int64_t bytes) {
  Followed* followed = follow(domain);
  if (followed == nullptr) return;
  const int64_t level = followed->now.roles[purpose.role] += bytes;
  if (bytes <= 0) return;
  const std::optional<SeenPass>& seen = followed->now.seen;
  if (!purpose.phase.empty() || !seen || !is_current(*seen) || !followed->now.is_making_loss())
    followed->now.phase = purpose.phase;
  if (!purpose.phase.empty() && purpose.phase != kOptimizerPhase) followed->now.steps_taken = steps_taken_;
  // A forward pass may be too small to be sampled.
  if (purpose.phase == kBackwardPhase && !is_training_ && steps_taken_ == 0 && next_routine_look_ < 2) {
    next_routine_look_ = 2;
    wants_look_ = true;
  }
  if (purpose.phase == kBackwardPhase) {
    followed->has_run_backward = true;
    followed->traffic = followed->traffic_before_pass = 0;
  }
  if (purpose.phase != kForwardPhase) return;
  followed->traffic += bytes;
  if (steps_taken_ == 0 && purpose.role == MemoryRole::kActivations)
    followed->first_activations = std::max(followed->first_activations, level);
  if (steps_taken_ < next_routine_look_) return;
  next_routine_look_ = std::max<int64_t>(2 * steps_taken_, 1);
  wants_look_ = look_is_routine_ = true;
}

bool PeakTracker::is_current(const SeenPass& seen) const {
  return seen.steps_taken == steps_taken_ && seen.job_phase == job_phase_;
}

[[gnu::noinline]] void PeakTracker::copy_now(const Followed& followed, Anatomy& to) const {
  const Anatomy& now = followed.now;
  to.before = now.before;
  to.roles = now.roles;
  to.phase = now.phase;
  to.job_phase = job_phase_;
  to.step = step_;
  to.steps_taken = steps_taken_;
  to.monotonic_seconds = monotonic_seconds();
  to.model = now.model;
  if (now.seen && is_current(*now.seen)) {
    to.seen = now.seen;  // into the room that it has
  } else {
    to.seen.reset();
  }
}

[[gnu::noinline]] bool PeakTracker::needs_sites(const Followed& followed) const {
  const Anatomy& peak = followed.peak;
  const bool knows_phase =
      std::ranges::any_of(peak.sites, [&](const PeakSite& site) { return site.purpose.phase == peak.phase; });
  const int64_t enough = followed.live_at_sites / (knows_phase ? kRiseForSites : kRiseForSitesOfNewPhase);
  return peak.live >= kSmallestListedPeak && std::abs(peak.live - followed.live_at_sites) > enough;
}

bool PeakTracker::rise_to(Domain domain, int64_t live, int64_t error, bool share_follows) {
  Followed* followed = follow(domain);
  if (followed == nullptr) return false;
  // Else the peak of a long, steady run would be the luckiest draw of the sampler.
  const int64_t assured = live - 2 * error;
  followed->awaits_share = share_follows && assured > followed->bar;
  if (assured <= followed->bar) return false;
  // When a step leaves memory at its highest, any trifle that is sampled next would take the peak from it.
  const Anatomy& peak = followed->peak;
  if (error > 0 && followed->now.phase.empty() && !peak.phase.empty() &&
      live - followed->inherited - peak.live < peak.live / kRiseForSites) {
    return false;
  }
  followed->bar = assured;
  followed->peak.live = live - followed->inherited;
  copy_now(*followed, followed->peak);
  date_peak(*followed);
  return !share_follows && needs_sites(*followed);
}

bool PeakTracker::add_share(Domain domain) {
  Followed* followed = follow(domain);
  if (followed == nullptr || !std::exchange(followed->awaits_share, false)) return false;
  copy_now(*followed, followed->peak);
  date_peak(*followed);
  return needs_sites(*followed);
}

[[gnu::noinline]] void PeakTracker::set_sites(Domain domain, std::vector<PeakSite> sites) {
  Followed& followed = *follow(domain);
  followed.peak.sites = std::move(sites);
  followed.live_at_sites = followed.peak.live;
  wants_look_ = wants_look_ || (followed.peak.roles[MemoryRole::kActivations] > 0 &&
                                (followed.peak.phase == kForwardPhase || followed.peak.phase == kEvalPhase));
}

void PeakTracker::set_step(int64_t step, int64_t steps_taken) {
  step_ = step;
  steps_taken_ = steps_taken;
}

void PeakTracker::set_model(Domain domain, const ModelSize& model) {
  Followed* followed = follow(domain);
  if (followed == nullptr) return;
  if (model.weights != followed->now.model.weights) {
    // Nearly the same peak with the model known is the better one to keep.
    followed->bar -= (followed->bar - followed->inherited) / kRiseForSites;
    next_routine_look_ = steps_taken_;
  }
  followed->now.model = model;
  // The model is weighed within its first step, or as that ends.
  Anatomy& peak = followed->peak;
  if (peak.steps_taken != steps_taken_ || !is_phase_of_step(peak.phase)) return;
  const int64_t present = std::exchange(peak.model, model).optimizer_present;
  if (peak.phase != kOptimizerPhase) peak.model.optimizer_present = present;
}

void PeakTracker::mark_pass(Followed& followed, const ForwardPass& pass, int64_t live) const {
  constexpr size_t kMostMarks = 128;
  std::optional<SeenPass>& seen = followed.now.seen;
  const bool goes_on = !std::exchange(followed.has_run_backward, false) && seen && is_current(*seen);
  const bool is_same_pass = goes_on && seen->pass.inputs == pass.inputs &&
                            seen->pass.eval_mode == pass.eval_mode &&
                            (pass.layers_done < 0 || pass.layers_done >= seen->pass.layers_done);
  if (goes_on)
    seen->pass.model.second_model_bytes =
        std::max(seen->pass.model.second_model_bytes, pass.model.second_model_bytes);
  // A second model's pass is a part of the training step, and a loss's of the model's.
  if (goes_on && seen->pass.trains &&
      (is_same_pass ? pass.layers < seen->pass.layers
                    : !pass.keeps_graph && pass.model.second_model_bytes > 0))
    return;
  if (!is_same_pass) {
    const bool follows_another = goes_on && seen->pass.keeps_graph;
    seen = {pass, steps_taken_, job_phase_, {}, follows_another};
    if (goes_on) followed.traffic_before_pass = followed.traffic;
  }
  // Parts of a pass run without gradients, as FSDP's gathering does, or outside a checkpoint.
  ForwardPass& known = seen->pass;
  known.keeps_graph |= pass.keeps_graph;
  known.trains |= pass.trains;
  known.recomputes |= pass.recomputes;
  if (pass.model.compute_type != pass.model.weight_type) known.model.compute_type = pass.model.compute_type;
  if (pass.layers_done < 0 || seen->marks.size() == kMostMarks) return;
  known.layers_done = pass.layers_done;
  known.rest_is_alike = pass.rest_is_alike;
  known.layers = pass.layers;
  if (known.model.whole_bytes < pass.model.whole_bytes) known.model = pass.model;
  seen->marks.push_back({pass.layers_done, live, followed.now.roles[MemoryRole::kActivations],
                         followed.traffic - followed.traffic_before_pass});
}

void PeakTracker::see_pass(const ForwardPass& pass, const std::function<int64_t(Domain)>& live_bytes) {
  constexpr size_t kMostUsualInputs = 64;
  is_training_ = is_training_ || pass.trains;
  if (pass.inputs.empty()) return;
  if (std::exchange(look_is_routine_, false) && pass.trains && usual_inputs_.size() < kMostUsualInputs)
    usual_inputs_.push_back(pass.inputs);
  for (const auto& followed : domains_) {
    if (!followed) continue;
    mark_pass(*followed, pass, live_bytes(followed->now.domain));
    const std::optional<SeenPass>& seen = followed->now.seen;
    if (steps_taken_ == 0) followed->first_batch = pass.inputs[0];
    if (steps_taken_ == 0 && seen->pass.trains &&
        (!followed->first_pass || seen->marks.size() >= followed->first_pass->marks.size()))
      followed->first_pass = seen;
    // The look follows the allocation that asked for it.
    Anatomy& peak = followed->peak;
    if (peak.steps_taken == steps_taken_ && peak.job_phase == job_phase_ &&
        peak.roles[MemoryRole::kActivations] > 0 && (!peak.seen || peak.seen->pass.inputs == pass.inputs)) {
      peak.seen = seen;
      peak.model = followed->now.model;
    }
  }
}

void PeakTracker::restart_after_fork(int64_t inherited_host_bytes) {
  // The parent's state stays where it lies, so that none of its pages is copied.
  for (auto& followed : domains_)
    static_cast<void>(followed.release());  // NOLINT(bugprone-unused-return-value)
  follow(Domain::host())->inherited = inherited_host_bytes;
  steps_taken_ = next_routine_look_ = 0;
  wants_look_ = is_training_ = false;
}

bool PeakTracker::take_wish_for_look() { return std::exchange(wants_look_, false); }

Anatomy PeakTracker::anatomy_now(Domain domain, int64_t live) {
  Anatomy anatomy{domain};
  if (const Followed* followed = follow(domain)) {
    copy_now(*followed, anatomy);
    anatomy.live = live - followed->inherited;
  }
  return anatomy;
}

Shape PeakTracker::usual_inputs() const {
  std::vector<Shape> shapes = usual_inputs_;
  std::ranges::sort(shapes, {}, [](const Shape& shape) {
    return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies());
  });
  return shapes.empty() ? Shape() : shapes[(shapes.size() - 1) / 2];
}

}  // namespace memvigil
