#pragma once

#include <optional>
#include <span>

#include "model/peak.h"

// What a whole training step takes of a device, from the part of it that has run.
namespace memvigil {

struct TensorKind {
  MemoryRole role = MemoryRole::kActivations;
  int element_bytes = 0;  // 0 if the size does not tell
};

// Logits and attention scores, by the size of one tensor. Nothing for any other.
std::optional<TensorKind> kind_of_tensor(const ForwardPass& pass, int64_t bytes);

// How a pass went, beside its peak.
struct PassEvidence {
  std::span<const PassMark> marks;  // with their `activations` as well as they are known
  int64_t score_bytes = 0;          // of the smallest tensor of attention scores
  bool has_narrow_loss = false;     // it works on 16-bit logits
};

// Nothing if the layers to come may need more than those that have run.
std::optional<StepNeed> estimate_need(const Peak& peak, const ModelSize& model, const PassEvidence& evidence);

}  // namespace memvigil
