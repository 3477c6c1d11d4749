#include "alert/cures/stall_cures.h"

#include <array>

#include "base/text.h"

namespace memvigil {
namespace {

std::string same_condition(const StallEvidence& stall) {
  if (stall.tests.empty()) return "";
  std::string places;
  for (const Frame& test : stall.tests)
    places += cat(places.empty() ? "" : " and ", base_name(test.file), ':', test.line);
  return cat("make the condition", stall.tests.size() > 1 ? "s" : "", " at ", places,
             " the same on every rank, or have every rank make that call");
}

constexpr auto kStallCures = std::to_array<Cure<StallEvidence>>({
    {"same_condition", "Ranks that are in step went different ways at an `if`, to different collectives",
     "make that condition the same on every rank", same_condition},
    {.name = "same_sizes",
     .needs = "Ranks gave different sizes or types to one call",
     .gist = "give that call a tensor of the same size and type on every rank: pad it, or use "
             "all_gather_object",
     .applies = [](const StallEvidence& stall) { return stall.sizes_differ; }},
    {.name = "same_batches",
     .needs = "One rank has come to the end of the training loop, and another has not",
     .gist = "give every rank as many batches: drop or pad the rest, as DistributedSampler does",
     .applies = [](const StallEvidence& stall) { return stall.batches_differ; }},
    {.name = "same_collectives",
     .needs = "Ranks wait for each other, in different collectives or at different steps",
     .gist = "make every rank call the same collectives in the same order: sort what a loop around them goes "
             "through, and give each rank as many batches",
     .applies = [](const StallEvidence& stall) { return stall.ranks_disagree; }},
    {.name = "new_lock_in_worker",
     .needs = "A forked process waits for a lock that none of its threads can release",
     .gist = "make that lock, or the object that has it, anew in each worker; if a library owns it, start "
             "workers with spawn",
     .applies = [](const StallEvidence& stall) { return stall.stranded == Wait::kLock; }},
    // Spawn would pickle the dataset, and an open handle cannot be pickled.
    {.name = "open_in_worker",
     .needs = "A forked loader worker waits for threads that it lacks",
     .gist = "open the dataset's readers and clients inside each worker, and not before the fork; if the "
             "threads are a library's own, as OpenMP's are, use multiprocessing_context=\"spawn\"",
     .applies = [](const StallEvidence& stall) { return stall.stranded && stall.is_loader_worker; }},
    {.name = "spawn_workers",
     .needs = "Any other forked process does so",
     .gist = "start workers with multiprocessing.get_context(\"spawn\"); what cannot be pickled for them, "
             "such as a reader or a client, open inside each worker",
     .applies = [](const StallEvidence& stall) { return stall.stranded.has_value(); }},
    {.name = "no_torch_xla",
     .needs = "No first step, with `torch_xla` loaded and no TPU",
     .gist = "USE_TORCH_XLA=0, or uninstall torch_xla",
     .applies = [](const StallEvidence& stall) { return stall.torch_xla_without_tpu; },
     .untried = "a real GPU beside `torch_xla`"},
    {.name = "cuda_build",
     .needs = "No first step, with a GPU and a PyTorch that has no CUDA",
     .gist = "install a CUDA build of PyTorch",
     .applies = [](const StallEvidence& stall) { return stall.torch_ignores_gpu; },
     .untried = "a real GPU"},
    {.name = "build_for_this_gpu",
     .needs = "No first step, and the CUDA driver has loaded its compiler",
     .gist = "install a build of the framework that lists this GPU's architecture",
     .applies = [](const StallEvidence& stall) { return stall.compiles_ptx; },
     .untried = "a real GPU"},
});

}  // namespace

std::span<const Cure<StallEvidence>> stall_cures() { return kStallCures; }

}  // namespace memvigil
