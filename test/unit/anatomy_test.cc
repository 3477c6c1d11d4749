#include "detect/anatomy.h"

#include <catch2/catch.hpp>
#include <random>

#include "base/units.h"
#include "stack/purpose.h"

namespace memvigil {
namespace {

using enum MemoryRole;

PythonTrace trace_of(std::initializer_list<std::pair<std::string, std::string>> frames) {
  PythonTrace trace;
  for (const auto& [file, function] : frames) {
    const std::string path = file.starts_with("torch/") ? "/venv/site-packages/" + file : file;
    trace.push_back({std::make_shared<PythonPlace>(PythonPlace{path, function, 1})});
  }
  return trace;
}

TEST_CASE("the innermost frame that tells a role decides it") {
  const std::pair<std::string, std::string> step{"torch/optim/optimizer.py", "wrapper"};
  const std::pair<std::string, std::string> copy{"torch/_tensor.py", "__deepcopy__"};
  const std::pair<std::string, std::string> import{"<frozen importlib._bootstrap>", "_load"};
  const auto role = [](const PythonTrace& trace, const char* phase = "") {
    return purpose_of(trace, phase).role;
  };
  CHECK(role(trace_of({{"torch/optim/adam.py", "_init_group"}, step})) == kOptimizer);
  CHECK(role(trace_of({{"/job/lion.py", "step"}, step})) == kOptimizer);
  CHECK(role(trace_of({{"/job/train.py", "closure"}, step})) == kOther);
  CHECK(role(trace_of({{"/job/net.py", "forward"}, step})) == kActivations);
  CHECK(role(trace_of({copy})) == kCheckpoint);
  CHECK(role(trace_of({copy, {"torch/nn/modules/transformer.py", "__init__"}})) == kWeights);
  CHECK(role(trace_of({{"torch/__init__.py", "<module>"}, import})) == kLibraries);
  CHECK(role(trace_of({{"/job/data.py", "<module>"}, import})) == kOther);
  CHECK(role(trace_of({{"/job/train.py", "score"}}), "eval") == kOutputs);
  for (const char* name : {"value_update", "test_time_training", "evaluator_update", "predictor"})
    CHECK(purpose_of(trace_of({{"/job/net.py", "forward"}}), name).phase == kForwardPhase);
  const Purpose recomputed =
      purpose_of(trace_of({{"/job/net.py", "forward"}, {"torch/_tensor.py", "backward"}}), "");
  CHECK((recomputed.role == kActivations && recomputed.phase == kBackwardPhase));
}

TEST_CASE("whatever was sampled, the parts add up to the total and none is negative") {
  std::mt19937_64 random(1);
  const auto size = [&] {
    return random() % 3 == 0 ? 0 : static_cast<int64_t>(random() % (kKiB << random() % 30));
  };
  for (int round = 0; round < 2000; ++round) {
    RoleBytes sampled;
    std::ranges::generate(sampled.of, size);
    const int64_t total = size();
    const std::string_view phase =
        std::array{kForwardPhase, kBackwardPhase, kOptimizerPhase, kEvalPhase}[round % 4];
    const Division division = divide_peak(round % 3 == 0 ? Domain::device(0) : Domain::host(), total, sampled,
                                          {size(), size(), size(), size()}, phase);
    REQUIRE(division.roles.sum() + division.unexplained == total);
    REQUIRE(std::min(std::ranges::min(division.roles.of), division.unexplained) >= 0);
  }
}

TEST_CASE("a device's uncaptured tensors are activations, and its weights are the framework's figure") {
  RoleBytes sampled;
  sampled[kOther] = 950;
  sampled[kActivations] = 100;
  const Division division = divide_peak(Domain::device(0), 5000, sampled, {.weights = 1000}, kForwardPhase);
  CHECK((division.roles[kWeights] == 1000 && division.roles[kActivations] == 4000));
}

TEST_CASE("one lucky sample does not make a small model's gradients larger than they are") {
  RoleBytes sampled;
  sampled[kWeights] = 2 * kMiB;
  sampled[kGradients] = 12 * kMiB;
  const ModelSize model{.weights = 2 * kMiB, .gradients = 2 * kMiB};
  CHECK(divide_peak(Domain::host(), 400 * kMiB, sampled, model, kOptimizerPhase, 0).roles[kGradients] ==
        2 * kMiB);
}

TEST_CASE("the cost of a step leaves room for what is still to come") {
  Peak peak{
      .domain = Domain::device(0), .bytes = 1700, .phase = "forward", .gradients_to_come = 60, .room = 1000};
  peak.pass = {.inputs = {64, 512}, .keeps_graph = true};
  Division division;
  division.roles[kWeights] = 100;
  division.roles[kActivations] = 1600;
  peak.parts = {{kActivations, 1600}, {kWeights, 100}};
  peak.cost = cost_of_step(peak, division, {}, {});
  CHECK(peak.cost == StepCost{64, 1600, 160});
  CHECK(largest_batch(peak) == 32);
}

}  // namespace
}  // namespace memvigil
