#include "alert/cures/peak_cures.h"

#include <algorithm>
#include <array>
#include <functional>

#include "alert/cures/plan_words.h"
#include "base/text.h"
#include "base/units.h"

namespace memvigil {
namespace {

using enum MemoryRole;

bool is_hugging_face(const Peak& peak) { return peak.trainer == "transformers"; }
bool is_large(const Peak& peak, int64_t bytes) { return bytes > 0 && bytes >= peak.bytes / 6; }

bool outweighs_activations(const Peak& peak, int64_t bytes) {
  return is_large(peak, bytes) && bytes > peak.bytes_of_batch();
}

// What a step would leave for its activations. Negative if it does not fit without them.
int64_t room_for_activations(const Peak& peak) {
  return usable_room(peak) - (peak.bytes - peak.bytes_of_batch()) - peak.gradients_to_come -
         peak.optimizer_to_come;
}

int64_t optimizer_state(const Peak& peak) { return peak.bytes_of(kOptimizer) + peak.optimizer_to_come; }

bool calls(const Stack& stack, std::string_view file, std::string_view function) {
  return std::ranges::any_of(stack, [&](const Frame& frame) {
    return contains(frame.file, file) && contains(frame.function, function);
  });
}

std::string fewer_workers(const PeakEvidence& evidence) {
  const Peak& peak = evidence.peak;
  int64_t bytes = 0;
  int64_t workers = 0;
  bool are_loaders = false;
  for (const PeakPart& part : peak.parts) {
    if (!is_worker(part.owner_role)) continue;
    bytes += part.bytes;
    workers = std::max(workers, part.processes);
    are_loaders = are_loaders || part.owner_role == ProcessRole::kLoaderWorker;
  }
  if (!outweighs_activations(peak, bytes)) return "";
  const int64_t room = room_for_activations(peak) - peak.bytes_of_batch() + bytes;
  const int64_t fitting = std::min(room / std::max<int64_t>(bytes / workers, 1), workers - 1);
  // With no worker, the main process would need as much as one.
  if (fitting < 1) return "";
  const bool has_ranks = std::ranges::count(peak.parts, "rank", &PeakPart::owner) > 0;
  return cat(are_loaders ? cat("num_workers=", fitting) : cat("at most ", fitting, " workers"),
             has_ranks ? " over all of this host's ranks" : "",
             "; or, if each loads the same data, load it once, as an array, before they start");
}

std::string smaller_outputs(const PeakEvidence& evidence) {
  const Peak& peak = evidence.peak;
  if (!outweighs_activations(peak, peak.bytes_of(kOutputs))) return "";
  if (!is_hugging_face(peak))
    return "keep only what the metric needs of each batch, such as the argmax of its logits";
  return cat("give Trainer a preprocess_logits_for_metrics that reduces the logits, as argmax does",
             peak.domain.is_device() ? "; or set eval_accumulation_steps, to gather them on the host" : "");
}

bool loads_checkpoint(const PeakEvidence& evidence) {
  const Peak& peak = evidence.peak;
  const auto part = std::ranges::find(peak.parts, kCheckpoint, &PeakPart::role);
  return outweighs_activations(peak, peak.bytes_of(kCheckpoint)) &&
         calls(part->stack, "torch/serialization.py", "load");
}

bool copies_state(const PeakEvidence& evidence) {
  if (evidence.plan && evidence.plan->has(Lever::kDropCopy)) return false;
  return evidence.peak.step && outweighs_activations(evidence.peak, evidence.peak.bytes_of(kCheckpoint));
}

// All that it keeps is there, so only what it needs for a moment is lacking.
bool updates_all_at_once(const PeakEvidence& evidence) {
  const Peak& peak = evidence.peak;
  return peak.optimizer_to_come <= peak.bytes / 100 &&
         calls(evidence.stack, "torch/optim/", "_multi_tensor_");
}

bool model_leaves_no_room(const Peak& peak) {
  return room_for_activations(peak) <= 0 || peak.phase == kOptimizerPhase;
}

std::string smaller_optimizer(const PeakEvidence& evidence) {
  const Peak& peak = evidence.peak;
  const int64_t left = room_for_activations(peak) + optimizer_state(peak);
  if (!model_leaves_no_room(peak) || !is_large(peak, optimizer_state(peak)) || left <= 0) return "";
  return cat("an optimizer with less state, such as Adafactor or plain SGD: ",
             format_bytes(static_cast<double>(left)),
             " is left for that and the batch; or train fewer weights, as with LoRA");
}

bool trains_too_many_weights(const PeakEvidence& evidence) {
  const Peak& peak = evidence.peak;
  const int64_t spared = optimizer_state(peak) + peak.bytes_of(kGradients) + peak.gradients_to_come;
  return model_leaves_no_room(peak) && is_large(peak, spared) && room_for_activations(peak) + spared > 0;
}

// They are much of the peak, and all the rest fits. What a forward pass was refused is one of them.
bool activations_decide(const PeakEvidence& evidence) {
  const Peak& peak = evidence.peak;
  const int64_t refused = peak.refused && grows_with_batch(peak.refused->role) ? peak.refused->bytes : 0;
  return is_large(peak, peak.bytes_of_batch() + refused) && room_for_activations(peak) > 0;
}

bool keeps_graph_in(const PeakEvidence& evidence, EvalMode mode) {
  const auto& pass = evidence.peak.pass;
  return activations_decide(evidence) && pass && pass->keeps_graph && pass->eval_mode == mode;
}

bool evaluates_with_graph(const PeakEvidence& evidence) {
  return keeps_graph_in(evidence, EvalMode::kEvaluates);
}

bool differs_only_in_mode(const PeakEvidence& evidence) {
  return keeps_graph_in(evidence, EvalMode::kOnTrainingLine) &&
         std::ranges::equal(evidence.peak.pass->inputs, evidence.peak.usual_inputs, std::less_equal());
}

bool has_long_inputs(const PeakEvidence& evidence) {
  const Peak& peak = evidence.peak;
  if (!activations_decide(evidence) || !peak.pass || peak.phase == kEvalPhase) return false;
  const Shape& now = peak.pass->inputs;
  const Shape& usual = peak.usual_inputs;
  if (now.size() != usual.size() || now.empty() || now[0] > usual[0]) return false;
  return !std::ranges::equal(now, usual,
                             [](int64_t size, int64_t common) { return size < common + common / 2 + 1; });
}

std::string recompute_layers(const PeakEvidence& evidence) {
  const Peak& peak = evidence.peak;
  if (!activations_decide(evidence) || !peak.layers_repeat || peak.phase == kEvalPhase) return "";
  return is_hugging_face(peak) ? "gradient_checkpointing=True" : "activation checkpointing of each layer";
}

std::string or_recompute(const PeakEvidence& evidence) {
  const std::string other = recompute_layers(evidence);
  return other.empty() ? "" : cat("; or ", other);
}

std::string batch_setting(const Peak& peak) {
  const bool in_eval = peak.phase == kEvalPhase;
  if (is_hugging_face(peak)) return in_eval ? "per_device_eval_batch_size" : "per_device_train_batch_size";
  return in_eval ? "the eval batch" : "the batch";
}

std::string batch_that_fits(const PeakEvidence& evidence) {
  const Peak& peak = evidence.peak;
  const int64_t batch = largest_batch(peak).value_or(0);
  if (batch == 0 || batch >= peak.cost->batch) return "";
  const std::string rounds = cat(", and accumulate gradients over ", (peak.cost->batch + batch - 1) / batch,
                                 " times as many batches");
  return cat("lower ", batch_setting(peak), " to ", batch, peak.phase == kEvalPhase ? "" : rounds,
             or_recompute(evidence));
}

// A step that was cut short does not tell how much it would have needed.
std::string halve_batch(const PeakEvidence& evidence) {
  const Peak& peak = evidence.peak;
  const bool is_of_one = peak.pass && !peak.pass->inputs.empty() && peak.pass->inputs[0] <= 1;
  if (!activations_decide(evidence) || is_of_one || largest_batch(peak) == 0) return "";
  return cat("halve ", batch_setting(peak), " until it fits", or_recompute(evidence));
}

bool keeps_earlier_passes(const PeakEvidence& evidence) {
  return is_large(evidence.peak, evidence.peak.bytes_of(kEarlierPasses));
}

// Where a step's need is known, its plan speaks, in the row of its dearest change. Elsewhere the row's own
// evidence does.
template <Lever kLever, auto kOtherwise = nullptr>
std::string planned(const PeakEvidence& evidence) {
  if (evidence.plan)
    return leading_lever(*evidence.plan) == kLever ? describe_plan(evidence.peak, *evidence.plan) : "";
  if constexpr (!std::is_null_pointer_v<decltype(kOtherwise)>) {
    if (!evidence.peak.need) return kOtherwise(evidence);
  }
  return "";
}

std::string fused_optimizer(const PeakEvidence& evidence) {
  return updates_all_at_once(evidence)
             ? "fused=True or foreach=False in the optimizer, which spares a copy of the weights"
             : "";
}

std::string fewer_weights(const PeakEvidence& evidence) {
  return trains_too_many_weights(evidence) ? "train fewer weights, as with LoRA" : "";
}

std::string shorter_inputs(const PeakEvidence& evidence) {
  const Peak& peak = evidence.peak;
  if (!has_long_inputs(evidence)) return planned<Lever::kShorten>(evidence);
  const bool has_number = evidence.plan && evidence.plan->levers.none() && peak.pass->has_tokens &&
                          evidence.plan->batch < peak.need->batch;
  return cat("cut or skip inputs this long, or put fewer of them in a batch",
             has_number
                 ? cat(": at most ", format_count(evidence.plan->batch * peak.pass->inputs[1]), " tokens")
                 : "");
}

std::string smaller_batch(const PeakEvidence& evidence) {
  if (!evidence.plan) return batch_that_fits(evidence);
  return evidence.plan->levers.none() && evidence.plan->batch < evidence.peak.need->batch
             ? describe_plan(evidence.peak, *evidence.plan)
             : "";
}

std::string halve_or_give_up(const PeakEvidence& evidence) {
  // With a need and no plan, nothing fits.
  const bool is_open = !evidence.peak.need || (evidence.plan && evidence.plan->levers.none());
  return is_open ? halve_batch(evidence) : "";
}

constexpr auto kPeakCures = std::to_array<Cure<PeakEvidence>>({
    {"fewer_workers", "Workers hold much of the peak, and some of them would fit",
     "use the number of workers that it gives; or load their data once, before they start", fewer_workers},
    {"smaller_outputs", "Outputs that an evaluation has gathered are much of the peak",
     "keep only what the metric needs; under Trainer, with preprocess_logits_for_metrics", smaller_outputs},
    {.name = "map_checkpoint",
     .needs = "What `torch.load` has read is much of the peak",
     .gist = "load the checkpoint with map_location=\"cpu\" and mmap=True, and drop it once the model has "
             "its weights",
     .applies = loads_checkpoint},
    {.name = "save_without_copy",
     .needs = "Copies of the state are much of the peak, during training",
     .gist = "save the state as it is, straight to a file, and keep no copy of it",
     .applies = copies_state},
    {.name = "no_grad_in_evaluation",
     .needs = "A model in eval mode keeps a graph at a line that has not trained it, and no input needs a "
              "gradient",
     .gist = "evaluate under torch.no_grad(): the model is in eval mode, yet keeps activations for a "
             "backward pass",
     .applies = evaluates_with_graph},
    {.name = "train_after_evaluation",
     .needs = "A model in eval mode keeps a graph at a line where such inputs fitted in training mode",
     .gist = "call the model's train() after each evaluation: it is in eval mode, and this line fitted in "
             "training mode. If this pass is meant to evaluate, turn gradients off",
     .applies = differs_only_in_mode},
    {.name = "backward_each_pass",
     .needs = "Earlier passes of the same step still keep their activations",
     .gist =
         "if these passes are micro-batches, call backward() after each; if one loss needs them all, halve "
         "the batch until it fits",
     .applies = keeps_earlier_passes},
    {"shorter_inputs",
     "The batch is as usual, and another dimension is half as large again. Or the plan needs shorter rows",
     "cut or skip inputs this long, or put fewer of them in a batch", shorter_inputs},
    {"batch_that_fits", "What a step needs is known, and a smaller batch is enough",
     "use the batch size that it gives", smaller_batch},
    {"drop_copy", "The plan needs the room of a loaded checkpoint", "drop it once it is used",
     planned<Lever::kDropCopy>},
    {"chunked_loss", "The plan needs the room of the logits",
     "compute the loss over a part of the tokens at a time", planned<Lever::kChunkLoss>},
    {"fused_attention", "The plan needs the room of the attention scores", "use SDPA",
     planned<Lever::kFuseAttention>},
    {"fused_optimizer", "The optimizer lacks room only to update all weights at once", "set `fused=True`",
     planned<Lever::kFuseUpdate, fused_optimizer>},
    {"half_precision", "The plan needs half the room of float32 weights, gradients and state",
     "keep the weights in bfloat16", planned<Lever::kHalvePrecision>},
    {"smaller_optimizer", "No batch fits beside the optimizer's state, and the rest would fit",
     "use an optimizer with less state", planned<Lever::kLightenOptimizer, smaller_optimizer>},
    {"fewer_weights", "The weights fit, and their gradients do not", "train fewer weights, as with LoRA",
     planned<Lever::kFreeze, fewer_weights>},
    {"shard_model", "No plan fits one GPU", "shard the model over the number of GPUs that it gives",
     planned<Lever::kShard>},
    {"halve_batch", "Activations are much of the peak, the rest fits, and no safe number is known",
     "halve the batch until it fits; or, for many like layers, activation checkpointing", halve_or_give_up},
    {"recompute_layers", "No batch is small enough, and many like layers keep most of the activations",
     "use activation checkpointing", planned<Lever::kRecompute, recompute_layers>},
});

}  // namespace

std::span<const Cure<PeakEvidence>> peak_cures() { return kPeakCures; }

}  // namespace memvigil
