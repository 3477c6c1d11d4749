#include "alert/cures/plan_words.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace memvigil {
namespace {

using enum Lever;

// In the words of Hugging Face's Trainer, of Lightning, or of neither.
std::string by_trainer(const Peak& peak, const char* transformers, const char* lightning, const char* plain) {
  if (peak.trainer == "transformers") return transformers;
  return peak.trainer == "lightning" && *lightning != '\0' ? lightning : plain;
}

std::string describe_lever(const Peak& peak, const FitPlan& plan, Lever lever) {
  switch (lever) {
    case kDropCopy:
      return "no spare copy of the state: drop a checkpoint once it is loaded";
    case kChunkLoss:
      return cat("a chunked loss, over ", format_count(kChunkTokens), " tokens at a time",
                 by_trainer(peak, ", or use_liger_kernel=True", "", ""));
    case kFuseAttention:
      return "scaled_dot_product_attention, as by attn_implementation=\"sdpa\"";
    case kFuseUpdate:
      return by_trainer(peak, "optim=\"adamw_torch_fused\"", "", "fused=True in the optimizer");
    case kRecompute:
      return by_trainer(peak, "gradient_checkpointing=True", "", "activation checkpointing of each layer");
    case kHalvePrecision:
      return by_trainer(peak, "dtype=torch.bfloat16 in from_pretrained()", "precision=\"bf16-true\"",
                        "weights in bfloat16");
    case kLightenOptimizer:
      return by_trainer(peak, "optim=\"adafactor\"", "", "an optimizer with less state, such as Adafactor");
    case kFreeze:
      return "fewer weights to train, as with LoRA";
    case kShorten:
      return cat("rows of at most ", format_count(plan.length), " tokens");
    case kShard:
      return cat("FSDP over ", plan.shards, " GPUs");
  }
  return "";
}

// Against the same plan without it.
std::string with_saving(const Peak& peak, const FitPlan& plan, Lever lever) {
  const int64_t saved = bytes_under(peak, plan.with(lever, false)) - bytes_under(peak, plan);
  const std::string text = describe_lever(peak, plan, lever);
  return saved < peak.bytes / 100
             ? text
             : cat(text, " (saves about ", format_bytes(static_cast<double>(saved)), ')');
}

std::string describe_batch(const Peak& peak, int64_t rows) {
  const ForwardPass& pass = *peak.pass;
  const int64_t now = peak.need->batch;
  const std::string tokens =
      pass.has_tokens ? cat(" (", format_count(rows * pass.inputs[1]), " tokens)") : "";
  const int64_t times = (now + rows - 1) / rows;
  const std::string rounds = cat(
      ", and ", times, " times the ",
      by_trainer(peak, "gradient_accumulation_steps", "accumulate_grad_batches", "micro-batches in a step"));
  if (pass.user_batch > 0) {
    return cat(by_trainer(peak, "per_device_train_batch_size=", "", "a batch of "),
               rows * pass.user_batch / now, " in place of ", pass.user_batch, tokens, rounds);
  }
  // The rows may be pairs of the user's, then.
  if (peak.bytes_of(MemoryRole::kSecondModel) > 0) {
    return cat("at most ", (rows * 100 + now - 1) / now, "% of the batch: ", rows, " rows for the model",
               tokens, " in place of ", now, rounds);
  }
  return cat("a batch of ", rows, " in place of ", now, tokens, rounds);
}

}  // namespace

std::optional<Lever> leading_lever(const FitPlan& plan) {
  for (size_t lever = kLevers; lever-- > 0;) {
    if (plan.levers[lever]) return static_cast<Lever>(lever);
  }
  return std::nullopt;
}

std::string describe_plan(const Peak& peak, const FitPlan& plan) {
  constexpr int kMostOthers = 2;
  std::string text;
  for (size_t index = 0; index < kLevers; ++index) {
    if (plan.levers[index])
      text += cat(text.empty() ? "" : ", with ", with_saving(peak, plan, static_cast<Lever>(index)));
  }
  if (plan.batch < peak.need->batch)
    text += cat(text.empty() ? "" : ", with ", describe_batch(peak, plan.batch));
  int others = 0;
  for (size_t index = 0; index <= static_cast<size_t>(kHalvePrecision) && others < kMostOthers; ++index) {
    const auto lever = static_cast<Lever>(index);
    const FitPlan alone = FitPlan{.batch = peak.need->batch}.with(lever);
    if (plan.has(lever) || !can_pull(peak, lever) || !fits_under(peak, alone)) continue;
    text += cat("; or ", with_saving(peak, alone, lever));
    ++others;
  }
  return text;
}

}  // namespace memvigil
