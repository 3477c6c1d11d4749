// Device memory that PyTorch, ND4J or a back end itself could not get.
#include <absl/strings/str_join.h>

#include <array>

#include "base/text.h"
#include "base/units.h"
#include "explain/fields.h"
#include "explain/rule.h"

namespace memvigil {
namespace {

// PyTorch words the failure alike on each back end, but their tools and settings differ.
struct TorchBackEnd {
  std::string_view phrase, device, tool, setting;
};

TorchBackEnd torch_back_end(std::string_view line) {
  constexpr auto kOthers = std::to_array<TorchBackEnd>({
      {"HIP out of memory", "GPU ", "rocm-smi", "PYTORCH_HIP_ALLOC_CONF"},
      {"XPU out of memory", "GPU ", "xpu-smi", "PYTORCH_ALLOC_CONF"},
      {"NPU out of memory", "NPU ", "npu-smi info", "PYTORCH_NPU_ALLOC_CONF"},
  });
  for (const TorchBackEnd& back_end : kOthers) {
    if (contains(line, back_end.phrase)) return back_end;
  }
  return {"", "GPU ", "nvidia-smi", kCudaAllocatorSetting};
}

// The figures in PyTorch's message, whose wording changed in 2.1.
struct TorchFigures {
  std::optional<uint64_t> requested, capacity, free, tensors, cached, allowed, own;

  explicit TorchFigures(std::string_view line)
      : requested(
            size_after(line, contains(line, "Requested size: ") ? "Requested size: " : "Tried to allocate ")),
        free(size_before(line, contains(line, " is free") ? " is free" : " free;")),
        allowed(size_before(line, " allowed;")),
        own(size_after(line, "this process has ")) {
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

void diagnose(const TorchFigures& figures, const TorchBackEnd& back_end, Failure& failure) {
  const auto blame = [&](ShortageCause cause, std::string why) {
    failure.notes.push_back({"why", std::move(why)});
    failure.evidence.device = {cause, back_end.setting};
  };
  const uint64_t capacity = figures.capacity.value_or(UINT64_MAX);
  const uint64_t much = std::max<uint64_t>(capacity / 4, 2 * kGiB);
  if (figures.requested > capacity) {
    blame(ShortageCause::kHugeRequest, "this one request is larger than the whole GPU");
  } else if (figures.allowed && figures.free >= figures.requested) {
    blame(ShortageCause::kCapped, cat("the process is capped at ", format_size(*figures.allowed)));
  } else if (figures.outside() > much) {
    blame(ShortageCause::kNeighbour, cat("much of the GPU is held by other processes or libraries; ",
                                         back_end.tool, " lists the processes"));
    failure.evidence.device.saw_others =
        figures.own && *figures.own + figures.free.value_or(0) + much < capacity;
  } else if (figures.requested && figures.cached >= figures.requested && figures.cached > capacity / 20) {
    blame(ShortageCause::kFragmentation, "the cache has enough room, but not in one piece (fragmentation)");
  } else if (figures.tensors > capacity / 2) {
    blame(ShortageCause::kFull, "live tensors fill the GPU, so emptying the cache will not help");
  }
}

std::optional<Failure> torch_device(std::string_view line) {
  const TorchFigures figures(line);
  const TorchBackEnd back_end = torch_back_end(line);
  const auto gpu = number_after(text_after(line, "out of memory"), back_end.device);
  const auto device = gpu ? gpu : number_after(line, "Allocation on device ");
  Failure failure{.message =
                      cat(back_end.device, device ? cat(*device, ' ') : "", "ran out of memory in PyTorch")};
  if (contains(line, "more than 1EB")) {
    failure.message += ": more than 1 EiB requested";
    failure.notes.push_back({"size", "can only be negative or overflowed"});
    failure.evidence.size = SizeOrigin::kNegative;
    return failure;
  }
  if (const std::string usage = describe_usage(figures); !usage.empty())
    failure.notes.push_back({"had", usage});
  diagnose(figures, back_end, failure);
  return with_request(failure, figures.requested, Precision::kRounded);
}

std::optional<Failure> nd4j_device(std::string_view line) {
  const auto code = number_after(line, "Error code: [");
  if (code && code != 2) {
    return Failure{.message = cat("ND4J could not allocate on the GPU: CUDA error ", *code),
                   .notes = {{"why",
                              "out of memory would be error 2, so an earlier CUDA call probably failed; "
                              "CUDA_LAUNCH_BLOCKING=1 shows which"}}};
  }
  const auto bytes = size_after(line, "for amount of memory ");
  return with_request(
      {.message = "GPU ran out of memory in ND4J",
       .notes = {{"why",
                  "ND4J frees an array's GPU memory only when the JVM collects the array, or it is closed"}}},
      bytes ? bytes : size_before(line, " from DEVICE ["));
}

std::optional<Failure> cupy_device(std::string_view line) {
  std::string digits = text_between(line, "allocating ", " bytes");
  std::erase(digits, ',');
  return with_request({.message = "GPU ran out of memory in CuPy"}, size_after(digits, ""));
}

constexpr Story kCudaFull{
    "a CUDA call ran out of GPU memory",
    "a framework's cache or another process may hold what it lacked; nvidia-smi lists the processes"};
constexpr Story kHipFull{
    "a HIP call ran out of GPU memory",
    "a framework's cache or another process may hold what it lacked; rocm-smi lists the processes"};
constexpr Story kXpuFull{"an Intel GPU (XPU) ran out of memory",
                         "other processes may hold some of it; xpu-smi lists those"};
constexpr Story kGaudiFull{"a Gaudi device (HPU) ran out of memory",
                           "other processes may hold some of it; hl-smi lists those"};
constexpr Story kAppleFull{.message = "an Apple GPU (MPS, Metal) ran out of memory", .is_beyond_watch = true};
constexpr Story kAppleBuffer{.message = "one tensor is too large for an Apple GPU (MPS)",
                             .why = "Metal limits the size of one buffer",
                             .is_beyond_watch = true};
constexpr Story kNcclDevice{
    "NCCL could not get GPU memory",
    "it allocates on a communicator's first use, and cannot take what a framework has cached"};
constexpr Story kNcclHost{"NCCL could not get host memory"};
constexpr Story kTritonShared{.message = "a Triton kernel needs more on-chip shared memory than this GPU has",
                              .why = "this is no leak, and free GPU memory does not help",
                              .settings = "the kernel's block sizes and num_stages",
                              .is_beyond_watch = true};
constexpr Story kTorchRetry{"PyTorch noted that GPU memory is tight",
                            "a request failed at first; PyTorch empties its cache and tries again", "", true};

constexpr auto kDeviceRules = std::to_array<Rule>({
    {"out of memory. Tried to allocate ", Subject::kTorchDevice, torch_device},
    {"out of memory. Allocation was preemptively rejected", Subject::kTorchDevice, torch_device},
    {"would exceed allowed memory. (out of memory)", Subject::kTorchDevice, torch_device},
    {"OutOfMemoryError: Allocation on device", Subject::kTorchDevice, torch_device},
    {"Error: CUDA out of memory", Subject::kTorchDevice, torch_device},
    {"[DEVICE] allocation failed", Subject::kNd4jDevice, nd4j_device},
    {" from DEVICE [", Subject::kNd4jDevice, nd4j_device},
    {"OutOfMemoryError: Out of memory allocating ", Subject::kDeviceCall, cupy_device},
    {"CUDA error: out of memory", Subject::kDeviceCall, &kCudaFull},
    {"cuda runtime error (2)", Subject::kDeviceCall, &kCudaFull},
    {"cudaMalloc failed: out of memory", Subject::kDeviceCall, &kCudaFull},
    {"CUDA_ERROR_OUT_OF_MEMORY", Subject::kDeviceCall, &kCudaFull},
    {"cudaErrorMemoryAllocation", Subject::kDeviceCall, &kCudaFull},
    {"CUBLAS_STATUS_ALLOC_FAILED", Subject::kDeviceCall, &kCudaFull},
    {"CUDNN_STATUS_ALLOC_FAILED", Subject::kDeviceCall, &kCudaFull},
    {"Cuda failure 2 'out of memory'", Subject::kDeviceCall, &kCudaFull},
    {"Cuda failure 'out of memory'", Subject::kDeviceCall, &kCudaFull},
    {"Triton Error [CUDA]: out of memory", Subject::kDeviceCall, &kCudaFull},
    {"CUSOLVER_STATUS_ALLOC_FAILED", Subject::kDeviceCall, &kCudaFull},
    {"CUSPARSE_STATUS_ALLOC_FAILED", Subject::kDeviceCall, &kCudaFull},
    {"CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", Subject::kDeviceCall, &kCudaFull},
    {"HIP error: out of memory", Subject::kDeviceCall, &kHipFull},
    {"hipErrorOutOfMemory", Subject::kDeviceCall, &kHipFull},
    {"HIPBLAS_STATUS_ALLOC_FAILED", Subject::kDeviceCall, &kHipFull},
    {"Triton Error [HIP]", Subject::kDeviceCall, &kHipFull, "out of memory"},
    {"_ERROR_OUT_OF_DEVICE_MEMORY", Subject::kDeviceCall, &kXpuFull, "UR_RESULT"},
    {"PT_DEVMEM Allocation failed", Subject::kDeviceCall, &kGaudiFull},
    {"MPS backend out of memory", Subject::kDeviceCall, &kAppleFull, "", "Tried to allocate "},
    {"kIOGPUCommandBufferCallbackErrorOutOfMemory", Subject::kDeviceCall, &kAppleFull},
    {"RuntimeError: Invalid buffer size: ", Subject::kDeviceCall, &kAppleBuffer, "", "buffer size: "},
    {"Failed to CUDA calloc async ", Subject::kNcclBuffer, &kNcclDevice, "", "calloc async "},
    {"Failed to CUDA calloc ", Subject::kNcclBuffer, &kNcclDevice, "", "CUDA calloc "},
    {"Failed to CUDA malloc ", Subject::kNcclBuffer, &kNcclDevice, "", "CUDA malloc "},
    {"Failed to CUDA host alloc ", Subject::kNcclBuffer, &kNcclHost, "", "host alloc "},
    {"NCCL WARN Failed to malloc ", Subject::kNcclBuffer, &kNcclHost, "", "to malloc "},
    {"out of resource: shared memory", Subject::kKernelResources, &kTritonShared, "", "Required: "},
    {"failed with OOM on device ", Subject::kRetryNotice, &kTorchRetry},
});

}  // namespace

std::span<const Rule> device_rules() { return kDeviceRules; }

}  // namespace memvigil
