#include "detect/step_need.h"

#include <algorithm>
#include <cmath>

#include "base/units.h"

namespace memvigil {
namespace {

using enum MemoryRole;

// The factors here are upper bounds over the tuning half of test/fit.

// For a layer that has not been seen to end: what it allocates and keeps, for each number that enters or
// leaves one of its weights. And the same in tensors of attention scores.
constexpr double kTrafficPerWidth = 3;
constexpr double kKeptPerWidth = 2.2;
constexpr double kTrafficPerScore = 8;
constexpr double kKeptPerScore = 4;
// What a layer's backward pass needs at once, of all that its forward pass allocates.
constexpr double kBackwardShare = 0.35;
constexpr double kRecomputedShare = 0.9;

int64_t rounded(double bytes) { return std::llround(std::clamp(bytes, 0.0, 0x1p58)); }

double tokens_of(const ForwardPass& pass) {
  return pass.has_tokens && pass.inputs.size() >= 2
             ? static_cast<double>(pass.inputs[0]) * static_cast<double>(pass.inputs[1])
             : 0;
}

int element_bytes(const ModelOutline& model) { return model.compute_type == "float32" ? 4 : 2; }

// An allocator hands out a block whole if little of it would be left.
bool is_about(int64_t bytes, double expected, double rows_lacking = 0) {
  const auto size = static_cast<double>(bytes);
  return size >= expected * (1 - rows_lacking) && size <= expected + std::min<double>(2 * kMiB, expected / 8);
}

struct LayerCost {
  double kept = 0;
  double traffic = 0;
};

// A mark falls anywhere within its layer, so each gives an upper bound.
std::optional<LayerCost> measure_layer(std::span<const PassMark> marks, double before) {
  std::optional<LayerCost> least;
  const auto lower = [&](double kept, double traffic, int layers) {
    if (layers <= 0) return;
    const LayerCost cost{std::max(kept, 0.0) / layers, traffic / layers};
    least = {std::min(least.value_or(cost).kept, cost.kept),
             std::min(least.value_or(cost).traffic, cost.traffic)};
  };
  constexpr int kFewestBetween = 3;  // fewer would be outweighed by what a layer needs for a moment
  for (const PassMark& mark : marks) {
    lower(static_cast<double>(mark.activations) - before, static_cast<double>(mark.traffic),
          mark.layers_done);
    for (const PassMark& earlier : marks) {
      if (const int between = mark.layers_done - earlier.layers_done - 1;
          between >= std::max(kFewestBetween, mark.layers_done / 2))
        lower(static_cast<double>(mark.activations - earlier.activations),
              static_cast<double>(mark.traffic - earlier.traffic), between);
    }
  }
  return least;
}

// The log-probabilities, and the gradients on either side of them. The logits themselves may still be held.
double head_per_logit(const ModelOutline& model, bool has_narrow_loss) {
  return 3 * (has_narrow_loss ? 2 : 4) + element_bytes(model);
}

void add_fixed_parts(const Peak& peak, const ModelSize& size, const ModelOutline& model, StepNeed& need) {
  int64_t passing = 0;
  for (const PeakPart& part : peak.parts) {
    if (grows_with_batch(part.role) || part.role == kGradients || part.role == kOptimizer ||
        part.role == kGatheredWeights)
      passing += part.bytes;
  }
  need.resident = peak.bytes - passing;
  need.spare_copy = peak.bytes_of(kCheckpoint);
  need.gradients = size.gradients;
  need.state = size.optimizer;
  need.update = model.update_bytes;
  need.casts =
      model.compute_type != model.weight_type && model.weight_type == "float32" ? model.whole_bytes / 2 : 0;
}

}  // namespace

std::optional<TensorKind> kind_of_tensor(const ForwardPass& pass, int64_t bytes) {
  const double tokens = tokens_of(pass);
  if (tokens <= 0) return std::nullopt;
  const auto length = static_cast<double>(pass.inputs[1]);
  const auto has_width = [&](int64_t width, int element) {
    return is_about(bytes, tokens * static_cast<double>(width) * element,
                    1 / length);  // labels are shifted by one
  };
  // In a 16-bit model only the norms work in float32.
  const auto is_of_a_layer = [&](int64_t width) {
    return has_width(width, element_bytes(pass.model)) ||
           ((width == pass.model.hidden || pass.model.weight_type == "float32") && has_width(width, 4));
  };
  if (std::ranges::any_of(pass.model.widths, is_of_a_layer)) return std::nullopt;
  for (const int element : {2, 4}) {
    if (pass.model.vocabulary > pass.model.hidden && has_width(pass.model.vocabulary, element))
      return TensorKind{kLogits, element};
  }
  // Heads times the size of an element. With fewer it is a mask.
  const double per_pair = std::floor(static_cast<double>(bytes) / tokens / length);
  constexpr double kLeastPerPair = 8;
  const auto most_per_pair = static_cast<double>(pass.model.hidden) / 8;  // a head has 32 features or more
  // In a short row, a weight's gradient is a multiple of the square too.
  const auto is_of_a_weight = [&](int64_t rows) {
    return std::ranges::any_of(pass.model.widths, [&](int64_t columns) {
      return bytes == rows * columns * (pass.model.weight_type == "float32" ? 4 : 2) &&
             bytes <= pass.model.largest_bytes;
    });
  };
  if (std::ranges::any_of(pass.model.widths, is_of_a_weight)) return std::nullopt;
  if (per_pair >= kLeastPerPair && per_pair <= most_per_pair && std::fmod(per_pair, 2) == 0 &&
      is_about(bytes, per_pair * tokens * length))
    return TensorKind{kAttentionScores};
  return std::nullopt;
}

std::optional<StepNeed> estimate_need(const Peak& peak, const ModelSize& size, const PassEvidence& evidence) {
  if (!peak.pass || peak.pass->inputs.empty() || !peak.pass->trains || peak.pass->layers == 0)
    return std::nullopt;
  const ForwardPass& pass = *peak.pass;
  const ModelOutline& model = pass.model;
  const double tokens = tokens_of(pass);
  const int layers = pass.layers;
  const int done = evidence.marks.empty() ? 0 : evidence.marks.back().layers_done;
  const bool is_at_head = peak.phase == kForwardPhase && peak.refused && peak.refused->role == kLogits;
  const bool has_run_all = is_at_head || peak.phase != kForwardPhase;
  if (!pass.rest_is_alike && !has_run_all) return std::nullopt;

  StepNeed need{.batch = pass.inputs[0]};
  add_fixed_parts(peak, size, model, need);
  const auto earlier = static_cast<double>(peak.bytes_of(kEarlierPasses));
  const double casts = static_cast<double>(need.casts) * model.layers_share / layers;
  const double widths = tokens * static_cast<double>(model.width_sum) * element_bytes(model);
  const auto score = static_cast<double>(evidence.score_bytes);
  const LayerCost without_scores{kKeptPerWidth * widths, kTrafficPerWidth * widths};
  std::optional<LayerCost> layer = measure_layer(evidence.marks, earlier);
  if (layer) {
    layer = {std::max(layer->kept - casts, 0.0), std::max(layer->traffic - casts, 0.0)};
  } else if (tokens > 0) {
    layer = {without_scores.kept + kKeptPerScore * score, without_scores.traffic + kTrafficPerScore * score};
  } else {
    return std::nullopt;
  }

  // Each layer's input, and a few more for the last norm.
  const double input =
      tokens > 0 ? tokens * static_cast<double>(model.hidden) * (model.weight_type == "float32" ? 4 : 2)
                 : (pass.recomputes ? layer->kept : layer->kept / 8);
  const double inputs = (layers + 5) * input;
  const auto live = static_cast<double>(peak.bytes_of(kActivations) + peak.bytes_of(kAttentionScores));
  double kept = pass.recomputes ? inputs : layer->kept * layers + 5 * input;
  if (is_at_head) kept = std::max(live - casts * layers, 0.0) + 3 * input;
  if (peak.phase == kForwardPhase && !pass.recomputes && done > 0)
    kept = std::max(kept, live - casts * layers);
  need.kept = rounded(kept + earlier);
  need.kept_if_recomputed = rounded(std::min(inputs, kept) + earlier);
  need.layer_if_recomputed = rounded(kRecomputedShare * layer->traffic);
  need.layer = pass.recomputes ? need.layer_if_recomputed : rounded(kBackwardShare * layer->traffic);
  if (score > 0) {
    const double seen =
        pass.recomputes ? 0 : static_cast<double>(peak.bytes_of(kAttentionScores)) * layers / (done + 1);
    const double rest =
        pass.recomputes ? kept : std::min(kept - std::min(seen, kept / 2), without_scores.kept * layers);
    need.kept_scores = rounded(kept - rest);
    need.scores_share = 1 - std::min(without_scores.traffic / std::max(layer->traffic, 1.0), 1.0);
    need.score_block = evidence.score_bytes;
  }
  if (model.vocabulary > 0)
    need.head = rounded(tokens * static_cast<double>(model.vocabulary) *
                        head_per_logit(model, evidence.has_narrow_loss));
  need.head_of_a_chunk =
      std::min(need.head, rounded(static_cast<double>(need.head) * kChunkTokens / std::max(tokens, 1.0)));
  return need;
}

}  // namespace memvigil
