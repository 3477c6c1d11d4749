// GPU memory that PyTorch, ND4J or CUDA itself could not get.
#include <absl/strings/str_join.h>

#include <array>

#include "base/text.h"
#include "base/units.h"
#include "report/explain/failure.h"
#include "report/explain/fields.h"

namespace memvigil {
namespace {

constexpr std::string_view kShrinkAdvice =
    "lower the batch size or sequence length, or use mixed precision or activation checkpointing";

// The figures in PyTorch's message, whose wording changed in 2.1.
struct TorchFigures {
  std::optional<uint64_t> requested, capacity, free, tensors, cached, allowed;

  explicit TorchFigures(std::string_view line)
      : requested(
            size_after(line, contains(line, "Requested size: ") ? "Requested size: " : "Tried to allocate ")),
        free(size_before(line, contains(line, " is free") ? " is free" : " free;")),
        allowed(size_before(line, " allowed;")) {
    if (contains(line, "already allocated")) {
      capacity = size_before(line, " total capacity");
      tensors = size_before(line, " already allocated");
      const auto reserved = size_before(line, " reserved in total");
      cached =
          reserved && tensors && reserved >= tensors ? *reserved - *tensors : size_before(line, " cached)");
    } else {
      capacity = size_after(line, contains(line, "capacty") ? "total capacty of " : "total capacity of ");
      tensors = size_before(line, " is allocated by PyTorch");
      cached = size_before(line, " is reserved by PyTorch but unallocated");
    }
  }

  // Other processes, the CUDA context, and libraries such as NCCL.
  std::optional<uint64_t> outside() const {
    if (!capacity || !free || !tensors || !cached) return std::nullopt;
    return *capacity - std::min(*capacity, *free + *tensors + *cached);
  }
};

std::string describe_usage(const TorchFigures& figures) {
  std::vector<std::string> parts;
  const auto add = [&](std::optional<uint64_t> bytes, std::string_view what) {
    if (bytes) parts.push_back(cat(format_size(*bytes), ' ', what));
  };
  add(figures.tensors, "in tensors");
  add(figures.cached, "cached but unused");
  add(figures.outside(), "outside PyTorch");
  add(figures.free, "free");
  if (parts.empty()) return "";
  return cat(figures.capacity ? cat(format_size(*figures.capacity), ": ") : "", absl::StrJoin(parts, ", "));
}

void diagnose(const TorchFigures& figures, Failure& failure) {
  const auto blame = [&](std::string why, std::string advice) {
    failure.notes.push_back({"why", std::move(why)});
    failure.advice.push_back(std::move(advice));
  };
  const uint64_t capacity = figures.capacity.value_or(UINT64_MAX);
  if (figures.requested > capacity) {
    return blame("this one request is larger than the whole GPU",
                 "check the shapes at that line, or compute the result in chunks");
  }
  if (figures.allowed && figures.free >= figures.requested) {
    blame(cat("the process is capped at ", format_size(*figures.allowed)),
          "raise set_per_process_memory_fraction");
  } else if (figures.outside() > std::max<uint64_t>(capacity / 4, 2 * kGiB)) {
    blame("much of the GPU is held by other processes or libraries",
          "look at nvidia-smi, and check that each rank calls torch.cuda.set_device before anything else");
  } else if (figures.requested && figures.cached >= figures.requested && figures.cached > capacity / 20) {
    blame("the cache has enough room, but not in one piece (fragmentation)",
          "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True");
  } else if (figures.tensors > capacity / 2) {
    failure.notes.push_back({"why", "live tensors fill the GPU, so emptying the cache will not help"});
  }
  failure.advice.emplace_back(kShrinkAdvice);
  failure.advice.emplace_back(kWatchAdvice);
}

std::optional<Failure> torch_device(std::string_view line) {
  const TorchFigures figures(line);
  const auto gpu = number_after(text_after(line, "out of memory"), "GPU ");
  const auto device = gpu ? gpu : number_after(line, "Allocation on device ");
  Failure failure{.message = cat("GPU ", device ? cat(*device, ' ') : "", "ran out of memory in PyTorch")};
  if (contains(line, "more than 1EB")) {
    failure.message += ": more than 1 EiB requested";
    failure.advice = {"look for a negative or overflowed size in the shapes at that line"};
    return failure;
  }
  if (const std::string usage = describe_usage(figures); !usage.empty())
    failure.notes.push_back({"had", usage});
  diagnose(figures, failure);
  return with_request(failure, figures.requested, Precision::kRounded);
}

std::optional<Failure> nd4j_device(std::string_view line) {
  const auto code = number_after(line, "Error code: [");
  if (code && code != 2) {
    return Failure{
        .message = cat("ND4J could not allocate on the GPU: CUDA error ", *code),
        .notes = {{"why", "out of memory would be error 2, so an earlier CUDA call probably failed"}},
        .advice = {"rerun with CUDA_LAUNCH_BLOCKING=1 to see the first error"}};
  }
  const auto bytes = size_after(line, "for amount of memory ");
  return with_request(
      {.message = "GPU ran out of memory in ND4J",
       .notes = {{"why", "ND4J frees an array's GPU memory only when the JVM collects the array"}},
       .advice = {"close arrays made in the loop, or make them in a workspace",
                  "lower the batch size, or use DataType.HALF", std::string(kWatchAdvice)}},
      bytes ? bytes : size_before(line, " from DEVICE ["));
}

std::optional<Failure> cuda_call(std::string_view /*line*/) {
  return Failure{
      .message = "a CUDA call found no free GPU memory",
      .notes = {{"why",
                 "a context or a library needed memory that a framework's cache or another process holds"}},
      .advice = {"look at nvidia-smi for other processes, and check that each rank uses its own GPU",
                 "with JAX or TensorFlow beside it, turn off their preallocation",
                 std::string(kShrinkAdvice)}};
}

std::optional<Failure> cupy_device(std::string_view line) {
  std::string digits = text_between(line, "allocating ", " bytes");
  std::erase(digits, ',');
  return with_request({.message = "GPU ran out of memory in CuPy",
                       .advice = {"work on smaller pieces at a time", std::string(kWatchAdvice)}},
                      size_after(digits, ""));
}

constexpr std::array kDeviceRules{
    Rule{"out of memory. Tried to allocate ", Subject::kTorchDevice, torch_device},
    Rule{"out of memory. Allocation was preemptively rejected", Subject::kTorchDevice, torch_device},
    Rule{"would exceed allowed memory. (out of memory)", Subject::kTorchDevice, torch_device},
    Rule{"OutOfMemoryError: Allocation on device", Subject::kTorchDevice, torch_device},
    Rule{"Error: CUDA out of memory", Subject::kTorchDevice, torch_device},
    Rule{"[DEVICE] allocation failed", Subject::kNd4jDevice, nd4j_device},
    Rule{" from DEVICE [", Subject::kNd4jDevice, nd4j_device},
    Rule{"OutOfMemoryError: Out of memory allocating ", Subject::kCudaCall, cupy_device},
    Rule{"CUDA error: out of memory", Subject::kCudaCall, cuda_call},
    Rule{"cuda runtime error (2)", Subject::kCudaCall, cuda_call},
    Rule{"cudaMalloc failed: out of memory", Subject::kCudaCall, cuda_call},
    Rule{"CUDA_ERROR_OUT_OF_MEMORY", Subject::kCudaCall, cuda_call},
    Rule{"cudaErrorMemoryAllocation", Subject::kCudaCall, cuda_call},
    Rule{"CUBLAS_STATUS_ALLOC_FAILED", Subject::kCudaCall, cuda_call},
    Rule{"CUDNN_STATUS_ALLOC_FAILED", Subject::kCudaCall, cuda_call},
    Rule{"Cuda failure 2 'out of memory'", Subject::kCudaCall, cuda_call},
    Rule{"Cuda failure 'out of memory'", Subject::kCudaCall, cuda_call},
};

}  // namespace

std::span<const Rule> device_rules() { return kDeviceRules; }

}  // namespace memvigil
