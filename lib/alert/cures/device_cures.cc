#include "alert/cures/device_cures.h"

#include <array>

#include "base/text.h"
#include "base/units.h"

namespace memvigil {
namespace {

using enum ShortageCause;

std::string expandable_segments(const DeviceEvidence& device) {
  if (device.cause != kFragmentation || device.torch_setting.empty()) return "";
  return cat(device.torch_setting, "=expandable_segments:True");
}

std::string empty_siblings_cache(const DeviceEvidence& device) {
  if (!device.idle_sibling) return "";
  const DeviceSibling& sibling = *device.idle_sibling;
  return cat("have ", sibling.trains && !sibling.rank ? "the trainer" : cat("pid ", sibling.pid),
             " give back its ", format_bytes(static_cast<double>(sibling.releasable)),
             " of cache before this process runs: in PyTorch, torch.cuda.empty_cache()");
}

constexpr auto kDeviceCures = std::to_array<Cure<DeviceEvidence>>({
    {"expandable_segments", "PyTorch's cache has the room, but not in one piece",
     "set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`", expandable_segments},
    {.name = "fewer_graph_pools",
     .needs = "Private pools hold the room that is lacking",
     .gist = "delete the graphs that are no longer replayed, and let the others share one pool",
     .applies = [](const DeviceEvidence& device) { return device.cause == kPrivatePools; }},
    {.name = "less_on_the_host",
     .needs = "The GPU shares the machine's RAM, and the host's part holds that room",
     .gist = "keep less on the host: offloading to it frees nothing on this machine",
     .applies = [](const DeviceEvidence& device) { return device.cause == kHostMemory; }},
    {"empty_siblings_cache", "Another process of the job has that room in idle cache",
     "call `torch.cuda.empty_cache()` there", empty_siblings_cache},
    {.name = "gpu_for_each_rank",
     .needs = "Another rank of the job uses that room",
     .gist = "put each rank on a GPU of its own: in PyTorch, call torch.cuda.set_device(local_rank) first, "
             "and load checkpoints with map_location",
     .applies = [](const DeviceEvidence& device) { return device.ranks_share_gpu; }},
    {.name = "own_gpu",
     .needs = "Processes outside the job are seen to hold that room",
     .gist = "give each job a GPU of its own, as with CUDA_VISIBLE_DEVICES",
     .applies = [](const DeviceEvidence& device) { return device.cause == kNeighbour && device.saw_others; }},
    {.name = "higher_memory_fraction",
     .needs = "PyTorch refused, and the device has room",
     .gist = "raise set_per_process_memory_fraction()",
     .applies =
         [](const DeviceEvidence& device) {
           return device.cause == kCapped && !device.torch_setting.empty();
         }},
});

}  // namespace

std::span<const Cure<DeviceEvidence>> device_cures() { return kDeviceCures; }

}  // namespace memvigil
