#include "stack/purpose.h"

#include <algorithm>
#include <optional>

#include "base/text.h"
#include "model/code_roles.h"
#include "stack/ownership.h"

namespace memvigil {
namespace {

using enum MemoryRole;

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

bool is_backward(const PythonFrame& frame) {
  return is_one_of(frame.place->function, {"backward", "_engine_run_backward"});
}

// For a frame that settles the role, whatever called it.
std::optional<MemoryRole> role_in(const PythonFrame& frame) {
  const auto& [file, function, line, is_java] = *frame.place;
  if (is_in_a_compiler(file, function) || file.ends_with("/torch/nn/parallel/distributed.py")) return kCache;
  if (contains(file, "/torch/distributed/fsdp/") &&
      (contains(function, "all_gather") || contains(function, "alloc_storage") ||
       contains(function, "foreach_reduce")))
    return kGatheredWeights;
  if (is_backward(frame)) return kGradients;
  if (is_one_of(function, {"forward", "_call_impl", "training_step", "compute_loss"}) ||
      file.ends_with("/torch/nn/functional.py"))
    return kActivations;
  if (contains(file, "/torch/utils/data/")) return kData;
  // A state's tensors are copied as tensors, and a model's as parameters.
  if (function == "from_pretrained" ||
      (function == "__deepcopy__" && file.ends_with("/torch/nn/parameter.py")) ||
      (contains(file, "/torch/nn/modules/") && is_one_of(function, {"__init__", "_apply"})))
    return kWeights;
  return std::nullopt;
}

// These also build a model, so their callers come first.
bool copies_state(const PythonPlace& place) {
  return contains(place.function, "state_dict") ||
         (contains(place.file, "/torch/") &&
          (place.function == "__deepcopy__" || place.file.ends_with("/serialization.py")));
}

MemoryRole role_in_trace(const PythonTrace& trace) {
  MemoryRole fallback = kOther;
  bool is_users = false;
  for (size_t index = 0; index < trace.size(); ++index) {
    const PythonPlace& place = *trace[index].place;
    if (place.file.starts_with("<frozen importlib")) return is_users ? fallback : kLibraries;
    if (const auto role = role_in(trace[index])) return *role;
    // An optimizer may call the user's closure, or be the user's own.
    if (contains(place.file, "/torch/optim/") && (!is_users || trace[index - 1].place->function == "step"))
      return kOptimizer;
    if (copies_state(place)) fallback = kCheckpoint;
    is_users = is_users || claim_on(trace, index) == Claim::kOwn;
  }
  return fallback;
}

}  // namespace

MemoryRole role_in_libtorch(const Stack& stack) {
  const auto passes = [&](std::string_view scope, std::string_view ending = "") {
    return std::ranges::any_of(stack, [&](const Frame& frame) {
      return frame.function.starts_with(scope) && frame.function.ends_with(ending);
    });
  };
  if (passes("torch::autograd::Engine::")) return kGradients;
  if (passes("torch::nn::", "::reset") || passes("torch::nn::Module::to")) return kWeights;
  if (passes("torch::nn::", "::forward")) return kActivations;
  if (passes("torch::optim::")) return kOptimizer;
  if (passes("torch::data::")) return kData;
  return passes("torch::autograd::VariableType::") ? kActivations : kOther;
}

Purpose purpose_of(const PythonTrace& trace, std::string_view job_phase) {
  const MemoryRole role = role_in_trace(trace);
  if (job_phase == kEvalPhase) return {role == kOther ? kOutputs : role, kEvalPhase};
  if (job_phase == kCheckpointPhase) return {role == kOther ? kCheckpoint : role, kCheckpointPhase};
  switch (role) {
    case kActivations:
    case kGatheredWeights:
      return {role, std::ranges::any_of(trace, is_backward) ? kBackwardPhase : kForwardPhase};
    case kGradients:
      return {role, kBackwardPhase};
    case kOptimizer:
      return {role, kOptimizerPhase};
    case kCheckpoint:
      return {role, kCheckpointPhase};
    case kWeights:
    case kData:
    case kLibraries:
      return {role, kLoadingPhase};
    default:
      return {role, {}};
  }
}

}  // namespace memvigil
