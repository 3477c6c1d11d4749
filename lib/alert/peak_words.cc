#include "alert/peak_words.h"

#include <algorithm>
#include <utility>

#include "alert/cures/peak_cures.h"
#include "alert/names.h"
#include "base/text.h"
#include "base/units.h"

namespace memvigil {
namespace {

using enum MemoryRole;

std::string size_text(int64_t bytes) { return format_bytes(static_cast<double>(bytes)); }

std::string describe_shape(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += cat(text.empty() ? "" : " × ", format_count(size));
  return text;
}

std::string describe_optimizer_state(const Peak& peak) {
  return peak.optimizer_name.empty() ? "optimizer state"
                                     : cat("optimizer state for ", printable(peak.optimizer_name));
}

std::string describe_still_to_come(const Peak& peak) {
  const std::string gradients = cat(size_text(peak.gradients_to_come), " of gradients");
  const std::string state = cat(size_text(peak.optimizer_to_come), " of ", describe_optimizer_state(peak));
  const auto matters = [&](int64_t bytes) { return bytes > peak.bytes / 100; };
  if (!matters(peak.optimizer_to_come)) return matters(peak.gradients_to_come) ? gradients : "";
  return matters(peak.gradients_to_come) ? cat(gradients, " and ", state) : state;
}

std::string describe_peak_moment(const Peak& peak) {
  const std::string step = peak.step ? cat("step ", format_count(*peak.step)) : "";
  const auto join = [&](std::string_view what, std::string_view link) {
    return cat(what, step.empty() ? "" : link, step);
  };
  if (peak.phase == kForwardPhase && peak.refused && peak.refused->role == kLogits)
    return join("in the head or the loss", " of ");
  if (peak.phase == kForwardPhase || peak.phase == kBackwardPhase)
    return join(cat("in the ", peak.phase, " pass"), " of ");
  if (peak.phase == kOptimizerPhase) return join("in the optimizer", " at ");
  if (peak.phase == kLoadingPhase) return join("while loading", " for ");
  if (peak.phase == kEvalPhase) return join("in eval", " after ");
  if (peak.phase == kCheckpointPhase) return join("in a checkpoint", " after ");
  if (!peak.phase.empty()) return join(cat("in ", printable(peak.phase)), " at ");
  return step.empty() ? "" : cat("in ", step);
}

std::string describe_inputs(const Peak& peak) {
  if (!peak.pass || peak.pass->inputs.empty()) return "";
  const bool is_usual = peak.usual_inputs.empty() || peak.usual_inputs == peak.pass->inputs;
  return cat("inputs of ", describe_shape(peak.pass->inputs),
             is_usual ? "" : cat(", where training usually has ", describe_shape(peak.usual_inputs)));
}

void add_parts_and_cure(Finding& finding, const Peak& peak) {
  constexpr size_t kMostRows = 6;
  std::string label = "peak";
  for (size_t row = 0; row < std::min(peak.parts.size(), kMostRows); ++row) {
    const PeakPart& part = peak.parts[row];
    if (part.bytes >= peak.bytes / 100)
      finding.notes.push_back(
          {std::exchange(label, ""), cat(size_text(part.bytes), ' ', describe_part(peak, part))});
  }
  if (peak.refused && peak.refused->bytes >= peak.bytes / 100)
    finding.notes.push_back(
        {std::exchange(label, ""), cat(size_text(peak.refused->bytes), ' ', describe_refused(peak))});
  if (const std::string more = describe_still_to_come(peak); !more.empty())
    finding.notes.push_back({label, cat("and still to come, ", more)});
  const bool is_fused =
      peak.attention_is_fused || std::ranges::any_of(finding.stack, [](const Frame& frame) {
        return frame.language == Language::kNative && contains(frame.function, "scaled_dot_product");
      });
  Peak judged = peak;
  judged.attention_is_fused = is_fused;
  prescribe(finding, peak_cures(),
            PeakEvidence{judged, finding.stack, judged.need ? cheapest_plan(judged) : std::nullopt});
}

}  // namespace

std::string_view describe_role(MemoryRole role) {
  constexpr std::array<std::string_view, kRoleNames.size()> kWords{
      "weights",
      "gradients",
      "optimizer state",
      "activations",
      "gathered outputs",
      "data",
      "checkpoint copies",
      "caches",
      "libraries",
      "logits",
      "attention scores",
      "KV cache",
      "activations of earlier passes, which await a backward pass",
      "weights of a second model",
      "weights that FSDP has gathered, and its buffers",
      "other"};
  return kWords[static_cast<size_t>(role)];
}

std::string describe_peak_heading(const Peak& peak) {
  const std::string moment = describe_peak_moment(peak);
  return cat("peak of ", describe_domain(peak.domain), moment.empty() ? "" : ", ", moment);
}

std::string describe_room_for_batch(const Peak& peak) {
  const auto batch = largest_batch(peak);
  if (!batch) return "";
  // The host's figure is sampled, and its error grows with the factor.
  constexpr int64_t kFarthestOnHost = 16;
  if (!peak.domain.is_device() && *batch > kFarthestOnHost * peak.cost->batch)
    return cat("a batch of ", kFarthestOnHost, " times this one's ", format_count(peak.cost->batch),
               " would fit");
  return cat("a batch of ", format_count(*batch), " would fit, and this one is ",
             format_count(peak.cost->batch));
}

std::string describe_part(const Peak& peak, const PeakPart& part) {
  const auto blame = blame_of(part.stack);
  std::string text(part.role == kOptimizer ? describe_optimizer_state(peak) : describe_role(part.role));
  if (peak.pass && peak.pass->has_tokens && peak.pass->inputs.size() > 1) {
    const int64_t length = peak.pass->inputs[1];
    if (part.role == kLogits)
      text += cat(": ", format_count(peak.pass->inputs[0] * length), " tokens × ",
                  format_count(peak.pass->model.vocabulary), " words");
    if (part.role == kAttentionScores)
      text += cat(": ", describe_shape({length, length}), " for each head and row");
  }
  if (!part.type.empty()) text += cat(contains(text, ":") ? ", in " : " in ", printable(part.type));
  if (part.role == kActivations && peak.pass && peak.pass->recomputes) text += ", with checkpointing on";
  if (part.role == kOther)
    text = blame                ? cat("from ", describe_frame(*blame))
           : part.owner.empty() ? "other, such as the allocator's free memory"
                                : "other";
  if (blame &&
      (part.role == kData || part.role == kOutputs || part.role == kCheckpoint || part.role == kCache))
    text += cat(" from ", describe_frame(*blame));
  if (const Frame* call = library_of(part.stack);
      call != nullptr && call->package != base_name(blame.value_or(Frame()).module) &&
      (part.role == kOther || part.role == kOutputs))
    text += cat(" (", describe_package(*call), ')');
  if (part.processes > 1)
    return cat(text, ": ", part.processes, ' ', printable(part.owner), "s × ",
               size_text(part.bytes / part.processes));
  return part.owner.empty() ? text : cat(text, ", in a ", printable(part.owner));
}

std::string describe_refused(const Peak& peak) {
  const PeakPart& part = *peak.refused;
  if (part.role == kOther) return "more were asked for";
  const bool is_listed = peak.bytes_of(part.role) >= peak.bytes / 100;
  const std::string what =
      is_listed ? cat(describe_role(part.role), part.type.empty() ? "" : " in ", printable(part.type))
                : describe_part(peak, part);
  return cat("more were asked for, for ", part.role == kOptimizer ? "the optimizer" : what);
}

void blame_largest_part(Finding& finding, const Peak& peak) {
  const auto part = std::ranges::find_if(peak.parts, [](const PeakPart& one) { return !one.stack.empty(); });
  if (part != peak.parts.end()) finding.stack = part->stack;
  finding.blame = blame_of(finding.stack);
}

void word_does_not_fit(Finding& finding, const Peak& peak) {
  finding.leak_class = LeakClass::kDoesNotFit;
  finding.peak = peak;
  // These would tell the same less well.
  bool is_replaced = false;
  std::erase_if(finding.notes, [&](const Note& note) {
    if (!note.label.empty()) is_replaced = starts_with_any(note.label, {"cause", "live", "peak", "size"});
    return is_replaced;
  });
  std::string cause = "the job does not fit";
  if (const std::string moment = describe_peak_moment(peak); !moment.empty())
    cause += cat(": its peak is ", moment);
  if (const std::string inputs = describe_inputs(peak); !inputs.empty()) cause += cat(", with ", inputs);
  finding.notes.push_back({"cause", cause});
  add_parts_and_cure(finding, peak);
}

void word_model_too_large(Finding& finding, const Peak& peak, int64_t needed, const Limit& limit) {
  finding.leak_class = LeakClass::kDoesNotFit;
  finding.peak = peak;
  finding.bytes = needed;
  finding.message = cat(finding.is_note() ? "if every weight gets a gradient, " : "",
                        "the job does not fit: before any batch, its first step needs ", size_text(needed),
                        " of ", describe_domain(peak.domain), ", beyond ", describe_limit(limit));
  add_parts_and_cure(finding, peak);
}

}  // namespace memvigil
