#include "model/fit_plan.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace memvigil {
namespace {

using enum Lever;

// A caching allocator splits a large block for small tensors, and cannot then use it whole again. So holes
// grow with the largest tensors. Like the rest here, these are upper bounds over the tuning half of test/fit.
constexpr double kHolesOfHead = 0.2;
constexpr double kHolesOfLayer = 0.3;
constexpr double kHolesOfKept = 0.04;
constexpr double kHalvedActivations = 0.7;  // norms and losses stay in float32
constexpr double kAdaptersShare = 0.03;
constexpr double kAdaptersActivations = 1.4;
constexpr int kMostGpus = 64;
constexpr int64_t kLengthStep = 128;

// Three or more of the cheaper kind are still preferred to one that changes what is learnt.
constexpr std::array<int, kLevers> kPrices{1, 2, 2, 2, 3, 5, 15, 30, 45, 60};

double number(int64_t bytes) { return static_cast<double>(bytes); }

// The first of 1 to `most` that does not pass, less one.
int64_t largest_passing(int64_t most, const auto& passes) {
  int64_t low = 0;
  for (int64_t high = most; low < high;) {
    const int64_t middle = high - (high - low) / 2;
    passes(middle) ? low = middle : high = middle - 1;
  }
  return low;
}

// One item of the user's batch may be several rows, as a pair is.
int64_t rows_of_an_item(const Peak& peak) {
  const ForwardPass& pass = *peak.pass;
  if (pass.user_batch > 0) return std::max<int64_t>(peak.need->batch / pass.user_batch, 1);
  return peak.bytes_of(MemoryRole::kSecondModel) > 0 && peak.need->batch % 2 == 0 ? 2 : 1;
}

std::optional<FitPlan> settle(const Peak& peak, FitPlan plan) {
  const int64_t item = plan.batch = rows_of_an_item(peak);
  const auto fits = [&] { return fits_under(peak, plan); };
  if (plan.has(kShorten)) {
    // Less than a quarter is another job.
    const int64_t length = peak.pass->inputs[1];
    plan.length = kLengthStep * largest_passing(length / kLengthStep, [&](int64_t steps) {
                    plan.length = steps * kLengthStep;
                    return fits();
                  });
    if (plan.length == 0 || plan.length < length / 4) return std::nullopt;
  }
  for (plan.shards = 2; plan.has(kShard) && plan.shards < kMostGpus && !fits();) plan.shards *= 2;
  if (!fits()) return std::nullopt;
  plan.batch = item * largest_passing(peak.need->batch / item, [&](int64_t items) {
                 plan.batch = items * item;
                 return fits();
               });
  return plan;
}

}  // namespace

int64_t bytes_under(const Peak& peak, const FitPlan& plan, bool with_holes) {
  const StepNeed& need = *peak.need;
  const ModelOutline& model = peak.pass->model;
  const bool halves = plan.has(kHalvePrecision);
  const double precision = halves ? 0.5 : 1;
  const double shards = plan.has(kShard) ? plan.shards : 1;
  const double trained = precision * (plan.has(kFreeze) ? kAdaptersShare : 1) / shards;
  const double weights =
      number(peak.bytes_of(MemoryRole::kWeights) + peak.bytes_of(MemoryRole::kSecondModel));
  const double largest = precision * number(model.largest_bytes);

  const double held = number(need.resident) - weights * (1 - precision / shards) -
                      (plan.has(kDropCopy) ? number(need.spare_copy) : 0) + trained * number(need.gradients) +
                      (plan.has(kLightenOptimizer) ? 0 : trained * number(need.state));
  const double update = plan.has(kLightenOptimizer) ? 3 * largest
                        : plan.has(kFuseUpdate)     ? 0
                                                    : trained * number(need.update);

  double scale = number(plan.batch) / number(need.batch);
  if (plan.has(kShorten)) scale *= number(plan.length) / number(peak.pass->inputs[1]);
  const double head = plan.has(kChunkLoss) ? number(need.head_of_a_chunk) : scale * number(need.head);
  if (halves && need.casts == 0) scale *= kHalvedActivations;
  if (plan.has(kFreeze)) scale *= kAdaptersActivations;
  const double kept =
      scale * number(plan.has(kRecompute) ? need.kept_if_recomputed
                                          : need.kept - (plan.has(kFuseAttention) ? need.kept_scores : 0));
  const double layer = scale * number(plan.has(kRecompute) ? need.layer_if_recomputed : need.layer) *
                       (plan.has(kFuseAttention) ? 1 - need.scores_share : 1);
  // A new gradient lies beside the one that it is added to. Under FSDP a layer is gathered, the next one is
  // on its way, and the rest of the model stays whole, with its gradients and their copy for the reduction.
  const double whole = precision * number(model.whole_bytes);
  const double gathered =
      plan.has(kShard) || model.is_sharded
          ? whole * (3 * (1 - model.layers_share) + 5 * model.layers_share / peak.pass->layers)
          : 0;
  const double fixed = (halves ? 0 : number(need.casts)) + gathered +
                       (plan.has(kFreeze) || need.gradients < model.largest_bytes / 2 ? 0 : 2 * largest);
  const double holes = with_holes ? kHolesOfHead * head + kHolesOfLayer * layer + kHolesOfKept * kept : 0;
  return std::llround(held + std::max(update, fixed + kept + std::max(head, layer) + holes));
}

bool fits_under(const Peak& peak, const FitPlan& plan) {
  return bytes_under(peak, plan, true) <= usable_room(peak);
}

bool can_pull(const Peak& peak, Lever lever) {
  const StepNeed& need = *peak.need;
  const ForwardPass& pass = *peak.pass;
  switch (lever) {
    case kDropCopy:
      return need.spare_copy > peak.bytes / 50;
    case kChunkLoss:
      return need.head > 2 * need.head_of_a_chunk;
    case kFuseAttention:
      return need.score_block > peak.bytes / 1000 && !peak.attention_is_fused && !pass.model.lacks_sdpa;
    case kFuseUpdate:
      return pass.model.can_fuse_update;
    case kRecompute:
      return !pass.recomputes && pass.layers > 3;
    case kHalvePrecision:
      return pass.model.weight_type == "float32";
    case kLightenOptimizer:
      return need.state > need.gradients / 2;
    case kFreeze:
      return need.gradients > peak.bytes_of(MemoryRole::kWeights) / 4;
    case kShorten:
      return pass.has_tokens;
    case kShard:
      return !pass.model.is_sharded;
  }
  return false;
}

std::optional<FitPlan> cheapest_plan(const Peak& peak) {
  std::optional<FitPlan> best;
  int best_price = 0;
  for (unsigned levers = 0; levers < 1U << kLevers; ++levers) {
    const FitPlan plan{levers};
    int price = 0;
    bool is_possible = true;
    for (size_t lever = 0; lever < kLevers; ++lever) {
      price += plan.levers[lever] ? kPrices[lever] : 0;
      is_possible = is_possible && (!plan.levers[lever] || can_pull(peak, static_cast<Lever>(lever)));
    }
    if (!is_possible || (best && price > best_price)) continue;
    const auto settled = settle(peak, plan);
    if (!settled || (best && price == best_price && settled->batch <= best->batch)) continue;
    best = settled;
    best_price = price;
  }
  return best;
}

}  // namespace memvigil
