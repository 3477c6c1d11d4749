#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/domain.h"
#include "model/process_role.h"
#include "model/site.h"

// What a process's memory was made of when it held most.
namespace memvigil {

enum class MemoryRole : uint8_t {
  kWeights,
  kGradients,
  kOptimizer,
  kActivations,
  kOutputs,
  kData,
  kCheckpoint,
  kCache,
  kLibraries,
  kLogits,
  kAttentionScores,
  kKvCache,
  kEarlierPasses,
  kSecondModel,
  kGatheredWeights,
  kOther
};
inline constexpr std::array<std::string_view, 16> kRoleNames{
    "weights",        "gradients",    "optimizer",        "activations", "outputs",          "data",
    "checkpoint",     "cache",        "libraries",        "logits",      "attention_scores", "kv_cache",
    "earlier_passes", "second_model", "gathered_weights", "other"};

constexpr bool grows_with_batch(MemoryRole role) {
  using enum MemoryRole;
  return role == kActivations || role == kLogits || role == kAttentionScores || role == kKvCache ||
         role == kEarlierPasses;
}

struct RoleBytes {
  std::array<int64_t, kRoleNames.size()> of{};

  int64_t& operator[](MemoryRole role) { return of[static_cast<size_t>(role)]; }
  int64_t operator[](MemoryRole role) const { return of[static_cast<size_t>(role)]; }
  int64_t sum() const { return std::accumulate(of.begin(), of.end(), int64_t{0}); }
};

// The phases that need no word from the job. Any other name that it gives means nothing to memvigil.
inline constexpr std::string_view kForwardPhase = "forward";
inline constexpr std::string_view kBackwardPhase = "backward";
inline constexpr std::string_view kOptimizerPhase = "optimizer";
inline constexpr std::string_view kLoadingPhase = "loading";
inline constexpr std::string_view kEvalPhase = "eval";
inline constexpr std::string_view kCheckpointPhase = "checkpoint";

constexpr bool is_phase_of_step(std::string_view phase) {
  return phase == kForwardPhase || phase == kBackwardPhase || phase == kOptimizerPhase;
}

// What the framework says that the model takes of one domain.
struct ModelSize {
  int64_t weights = 0;
  int64_t gradients = 0;  // once all exist
  int64_t optimizer = 0;  // likewise
  int64_t optimizer_present = 0;
  std::string optimizer_name;
};

using Shape = std::vector<int64_t>;  // the batch first

// What it means that a model is in eval mode.
enum class EvalMode : uint8_t {
  kNone,            // it is not, or that may be how it is trained
  kEvaluates,       // no backward pass is to be expected
  kOnTrainingLine,  // it keeps a graph at a line where earlier steps ran it in training mode
};
inline constexpr std::array<std::string_view, 3> kEvalModeNames{"none", "evaluates", "on_training_line"};

// What a model's modules and the shapes of their weights show. Sizes are of the whole model, unsharded.
struct ModelOutline {
  int64_t vocabulary = 0;       // the width of its head
  int64_t hidden = 0;           // that of its embedding
  std::vector<int64_t> widths;  // the dimensions of one layer's weights
  int64_t width_sum = 0;        // with their repeats
  std::string weight_type;
  std::string compute_type;  // another under autocast
  int64_t whole_bytes = 0;
  int64_t largest_bytes = 0;
  double layers_share = 0;  // of its bytes
  bool is_sharded = false;
  int64_t second_model_bytes = 0;  // of models that have run, and that no optimizer trains
  int64_t update_bytes = 0;        // what the optimizer needs for a moment
  bool can_fuse_update = false;
  bool lacks_sdpa = false;  // by its own word

  bool operator==(const ModelOutline&) const = default;
};

// A look at the model while it runs.
struct ForwardPass {
  Shape inputs;    // of its tokens, or else of the largest
  int layers = 0;  // 0 if the model has no list of them
  bool keeps_graph = false;
  bool trains = false;
  EvalMode eval_mode = EvalMode::kNone;
  bool has_tokens = false;
  int layers_done = -1;  // negative outside the layers
  bool rest_is_alike = false;
  bool recomputes = false;
  int64_t user_batch = 0;  // as the trainer or the loader was told it
  ModelOutline model;

  bool operator==(const ForwardPass&) const = default;
};

// How a domain stood at one look within the layers.
struct PassMark {
  int layers_done = 0;
  int64_t live = 0;
  int64_t activations = 0;
  int64_t traffic = 0;  // all that the pass has allocated
};

inline constexpr int64_t kChunkTokens = 1024;  // of a chunked loss

// What a training step takes of a device, estimated from a step that may not have ended.
struct StepNeed {
  int64_t batch = 0;
  int64_t resident = 0;  // the weights, and all else that stays
  int64_t spare_copy = 0;
  int64_t gradients = 0;
  int64_t state = 0;
  int64_t update = 0;
  int64_t casts = 0;  // of the weights, by autocast

  // These grow with the batch.
  int64_t kept = 0;  // for the backward pass
  int64_t kept_scores = 0;
  int64_t kept_if_recomputed = 0;
  int64_t layer = 0;  // for a moment, in its backward pass
  int64_t layer_if_recomputed = 0;
  double scores_share = 0;  // of that
  int64_t score_block = 0;
  int64_t head = 0;  // the logits, the loss and their gradients
  int64_t head_of_a_chunk = 0;

  bool operator==(const StepNeed&) const = default;
};

// A whole step takes `fixed_bytes`, and `batch_bytes` in proportion to the batch.
struct StepCost {
  int64_t batch = 0;
  int64_t batch_bytes = 0;
  int64_t fixed_bytes = 0;

  bool operator==(const StepCost&) const = default;
};

struct PeakPart {
  MemoryRole role = MemoryRole::kOther;
  int64_t bytes = 0;
  Stack stack;            // the library call and the blamed line of its largest site, where they are known
  std::string owner;      // in a job's peak: the kind of worker, or "rank"
  int64_t processes = 1;  // over which it is summed
  ProcessRole owner_role = ProcessRole::kMain;
  std::string type;  // of its elements, where that is known

  bool operator==(const PeakPart&) const = default;
};

struct Peak {
  Domain domain;
  int64_t bytes = 0;
  std::optional<int64_t> step;
  double seconds = 0;
  std::string phase;
  std::vector<PeakPart> parts;  // largest first. They add up to `bytes`
  bool layers_repeat = false;   // most activations are those of many like layers, and none is recomputed

  int64_t gradients_to_come = 0;
  int64_t optimizer_to_come = 0;
  std::string optimizer_name;
  std::string trainer;  // "transformers" or "lightning"
  std::optional<ForwardPass> pass;
  Shape usual_inputs;
  std::optional<StepCost> cost;     // of a step that ended
  std::optional<int64_t> room;      // what its tightest limit leaves this process
  std::optional<PeakPart> refused;  // the request that failed, which is not among the parts
  std::optional<StepNeed> need;     // only while it is judged, and only with a pass
  bool attention_is_fused = false;  // its scores come from the fallback of scaled_dot_product_attention

  int64_t bytes_of(MemoryRole role) const {
    int64_t sum = 0;
    for (const PeakPart& part : parts) sum += part.role == role ? part.bytes : 0;
    return sum;
  }
  int64_t bytes_of_batch() const {
    int64_t sum = 0;
    for (const PeakPart& part : parts) sum += grows_with_batch(part.role) ? part.bytes : 0;
    return sum;
  }
  bool operator==(const Peak&) const = default;
};

// The one that came nearest to its limit. Null if there is none.
const Peak* tightest_peak(const std::vector<Peak>& peaks);

// What may be planned for of the peak's room.
int64_t usable_room(const Peak& peak);

// What fits in the peak's room, if the cost of a step is known. 0 if no batch does.
std::optional<int64_t> largest_batch(const Peak& peak);

}  // namespace memvigil
