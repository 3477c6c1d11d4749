#include "detect/anatomy.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "base/units.h"
#include "detect/growth/policy.h"

namespace memvigil {
namespace {

using enum MemoryRole;

// A sampled figure this near to the framework's own is that figure.
constexpr double kSamplingTolerance = 0.2;
// One sample on the host may stand for this much.
constexpr int64_t kLargestSample = 16 * kMiB;
// What glibc's heap keeps besides a step's live tensors, once some steps have fragmented it.
constexpr double kLikelyHostSlack = 0.25;

int64_t scaled(int64_t bytes, double factor) { return std::llround(static_cast<double>(bytes) * factor); }

void move_bytes(int64_t& from, int64_t& to, int64_t most) {
  const int64_t bytes = std::clamp<int64_t>(most, 0, std::max<int64_t>(from, 0));
  from -= bytes;
  to += bytes;
}

bool is_in_pass(std::string_view phase) { return phase == kForwardPhase || phase == kBackwardPhase; }

// Tensors that the user's own line made, or that were loaded, do not show their role in their stack.
void claim_missing(Division& division, MemoryRole role, int64_t present, std::string_view phase) {
  int64_t& bytes = division.roles[role];
  if (bytes >= scaled(present, 1 - kSamplingTolerance)) return;
  const bool was_sampled = bytes >= present / 3;
  if (phase != kCheckpointPhase) move_bytes(division.roles[kCheckpoint], bytes, present - bytes);
  move_bytes(division.roles[kOther], bytes, present - bytes);
  move_bytes(division.unexplained, bytes, present - bytes);
  // What the samples do show may be too little by chance. The libraries' figure is the least certain of all.
  if (was_sampled) move_bytes(division.roles[kLibraries], bytes, present - bytes);
}

// Takes `excess` from the roles that are not exact, and from all if those will not do.
void shrink(RoleBytes& roles, const std::set<MemoryRole>& exact, int64_t excess) {
  int64_t taken = 0;
  // What was asked for and never touched is mostly a buffer of the user's own.
  move_bytes(roles[kOther], taken, excess);
  for (const bool spares_exact : {true, false}) {
    const auto may_give = [&](size_t index) {
      return !spares_exact || !exact.contains(static_cast<MemoryRole>(index));
    };
    int64_t held = 0;
    for (size_t index = 0; index < roles.of.size(); ++index) held += may_give(index) ? roles.of[index] : 0;
    if (held <= 0) continue;
    const double share = static_cast<double>(excess - taken) / static_cast<double>(held);
    for (size_t index = 0; index < roles.of.size(); ++index) {
      if (may_give(index))
        move_bytes(roles.of[index], taken, std::min(scaled(roles.of[index], share) + 1, excess - taken));
    }
  }
}

}  // namespace

Division divide_peak(Domain domain, int64_t total, const RoleBytes& sampled, const ModelSize& model,
                     std::string_view phase, int64_t before) {
  const int64_t unsampled = std::max<int64_t>(total - sampled.sum(), 0);
  Division division{.roles = sampled, .unexplained = unsampled};
  RoleBytes& roles = division.roles;
  claim_missing(division, kWeights, model.weights, phase);
  claim_missing(division, kOptimizer, model.optimizer_present, phase);
  before -= unsampled - division.unexplained;  // a model that no sample shows was there before
  // Weights that are well beyond the model's are another's.
  if (domain.is_device() && model.weights > 0 && roles[kWeights] > model.weights + model.weights / 3)
    move_bytes(roles[kWeights], roles[kSecondModel], roles[kWeights] - model.weights);
  // The backward pass also makes the gradients of activations.
  const int64_t most_gradients = model.gradients > 0 ? model.gradients : model.weights;
  if (most_gradients > 0 && is_in_pass(phase))
    move_bytes(roles[kGradients], roles[kActivations], roles[kGradients] - most_gradients);
  std::set<MemoryRole> exact;
  for (const auto& [role, bytes] :
       {std::pair(kWeights, model.weights), {kGradients, model.gradients}, {kOptimizer, model.optimizer}}) {
    // Gradients and state are only partly there while their own phase is making them.
    const bool is_growing =
        (role == kGradients && phase == kBackwardPhase) || (role == kOptimizer && phase == kOptimizerPhase);
    const int64_t excess = roles[role] - bytes;
    if (!domain.is_device() && bytes > 0 && excess > 0 && excess <= kLargestSample) roles[role] = bytes;
    if (bytes == 0 || std::abs(roles[role] - bytes) > scaled(bytes, kSamplingTolerance)) continue;
    if (!is_growing) roles[role] = bytes;
    exact.insert(role);
  }
  shrink(roles, exact, roles.sum() - total);
  division.unexplained = total - roles.sum();
  move_bytes(division.unexplained, division.before, before);
  // On a device nothing is hidden, but the tensors of a steady step are not captured.
  if (domain.is_device() && is_in_pass(phase)) roles[kActivations] += std::exchange(division.unexplained, 0);
  return division;
}

std::optional<StepCost> cost_of_step(const Peak& peak, const Division& division, const ModelSize& model,
                                     const FirstStep& first) {
  const RoleBytes& roles = division.roles;
  const int64_t to_come = peak.gradients_to_come + peak.optimizer_to_come;
  const double slack = peak.domain.is_device() ? 1 : 1 + kLikelyHostSlack;
  const bool has_activations = is_in_pass(peak.phase) || peak.phase == kEvalPhase;
  if (!has_activations || !peak.pass || peak.pass->inputs.empty()) {
    if (peak.phase != kOptimizerPhase || first.batch == 0) return std::nullopt;
    const int64_t temporaries = std::max<int64_t>(roles[kOptimizer] - model.optimizer, 0);
    return StepCost{first.batch, scaled(first.activations, slack),
                    peak.bytes - peak.bytes_of_batch() - temporaries};
  }
  // Early in a backward pass, its gradients are those of activations.
  const int64_t passing = peak.phase == kBackwardPhase && peak.gradients_to_come > 0 ? roles[kGradients] : 0;
  const int64_t varying = peak.bytes_of_batch() + passing;
  // The allocator's slack goes with what comes and goes, up to as much again.
  const int64_t batch_bytes = varying + std::min(division.unexplained, varying);
  return StepCost{peak.pass->inputs[0], batch_bytes, peak.bytes - batch_bytes + to_come + passing};
}

bool is_explained_by_growth(double kept, int64_t bytes) { return kept > static_cast<double>(bytes) / 10; }

bool is_explained_by_growth(const ProcessRecord& process, Domain domain, int64_t bytes) {
  if (const auto kept = process.progress.kept.find(domain.name()); kept != process.progress.kept.end())
    return is_explained_by_growth(static_cast<double>(kept->second), bytes);
  double leaked = 0;  // a run file of an earlier release has only its findings
  for (const Finding& leak : process.findings) {
    if (leak.kind == Kind::kLeak && leak.is_active_alert() && counts_against(leak.domain, domain))
      leaked += static_cast<double>(leak.bytes);
  }
  return is_explained_by_growth(leaked, bytes);
}

}  // namespace memvigil
