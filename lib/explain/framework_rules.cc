// Frameworks and servers that manage memory themselves, and have their own settings for it.
#include "explain/rule.h"
#include "explain/watchdog_lines.h"

namespace memvigil {
namespace {

constexpr Story kVllmNoCache{"vLLM has no GPU memory left for its KV cache",
                             "the weights and one batch use up its share of the GPU",
                             "--gpu-memory-utilization and --max-num-batched-tokens"};
constexpr Story kVllmShortCache{"vLLM's KV cache cannot hold one request of the full length", "",
                                "--max-model-len and --gpu-memory-utilization"};
constexpr Story kVllmBusyGpu{"vLLM found less free GPU memory than it was told to take",
                             "its share is of the whole GPU, not of what other processes leave free",
                             "--gpu-memory-utilization"};
constexpr Story kVllmWarmUp{"vLLM ran out of GPU memory while warming up",
                            "the KV cache left too little for a full batch",
                            "--max-num-seqs and --gpu-memory-utilization"};
constexpr Story kSglangNoCache{"SGLang has no GPU memory left for its KV cache",
                               "the weights, or other processes, use up its share of the GPU",
                               "--mem-fraction-static"};
constexpr Story kSglangFullCache{"SGLang's KV cache is full", "",
                                 "--mem-fraction-static, --max-running-requests and --chunked-prefill-size"};
constexpr Story kSglangRetracted{"SGLang put requests back in its queue",
                                 "its KV cache was full; this costs only time", "--schedule-conservativeness",
                                 true};
constexpr Story kDeepSpeedFlush{"DeepSpeed noted that GPU memory is tight",
                                "PyTorch had to empty its cache to go on; this costs only time", "", true};
constexpr Story kAccelerateNoBatch{"accelerate ran out of memory at every batch size",
                                   "even the smallest batch does not fit beside the model and its optimizer"};
constexpr Story kModelNotPlaced{"the model does not fit on the GPUs that device_map may use", "",
                                "max_memory, or else what is free on each GPU"};
constexpr Story kRayStoreFull{"Ray's object store is full",
                              "an object stays while any ObjectRef to it lives, and `ray memory` lists those",
                              "object_store_memory"};
constexpr Story kDaskRestart{"Dask restarted a worker that neared its memory limit", "",
                             "the workers' memory_limit"};
constexpr Story kSparkTask{"a Spark task ran out of execution memory", "",
                           "spark.executor.memory, or spark.driver.memory in local mode"};
constexpr Story kSparkResult{"Spark's results are too large for the driver",
                             "collect() and toPandas() bring all rows to the driver",
                             "spark.driver.maxResultSize"};
constexpr Story kOnnxArena{"ONNX Runtime ran out of memory",
                           "its arena, on the GPU or the host, could not grow",
                           "gpu_mem_limit and arena_extend_strategy, on a GPU"};
constexpr Story kTensorRt{"GPU ran out of memory in TensorRT",
                          "while it builds an engine, it may skip that tactic and go on",
                          "the workspace limit, and the optimization profile's largest shapes"};
constexpr Story kRapids{"GPU ran out of memory in RAPIDS (RMM)", "",
                        "the pool's maximum size, if it has one"};
constexpr Story kWatchdog{"a collective timed out"};
constexpr Story kPaddle{"GPU ran out of memory in PaddlePaddle"};

constexpr auto kFrameworkRules = std::to_array<Rule>({
    {"No available memory for the cache blocks", Subject::kKvCache, &kVllmNoCache},
    {"larger than the available KV cache memory", Subject::kKvCache, &kVllmShortCache},
    {"tokens that can be stored in KV cache", Subject::kKvCache, &kVllmShortCache},
    {"less than desired GPU memory utilization", Subject::kKvCache, &kVllmBusyGpu},
    {"out of memory occurred when warming up", Subject::kKvCache, &kVllmWarmUp},
    {"Not enough memory. Please try to increase --mem-fraction", Subject::kKvCache, &kSglangNoCache},
    {"of memory. Try to lower your batch size", Subject::kKvCache, &kSglangFullCache},
    {"KV cache pool is full. Retract requests", Subject::kCacheNotice, &kSglangRetracted},
    {"allocator cache flushes since last step", Subject::kCacheNotice, &kDeepSpeedFlush},
    {"No executable batch size found", Subject::kModelFit, &kAccelerateNoBatch},
    {"Some modules are dispatched on the CPU or the disk", Subject::kModelFit, &kModelNotPlaced},
    {"ObjectStoreFullError: ", Subject::kRayStore, &kRayStoreFull},
    {"% memory budget. Restarting", Subject::kClusterKill, &kDaskRestart},
    {"SparkOutOfMemoryError: ", Subject::kSpark, &kSparkTask},
    {"bigger than spark.driver.maxResultSize", Subject::kSpark, &kSparkResult},
    {"Failed to allocate memory for requested buffer", Subject::kLibraryPool, &kOnnxArena, "",
     "buffer of size "},
    {"smaller than requested bytes of ", Subject::kLibraryPool, &kOnnxArena, "", "requested bytes of "},
    {"Error Code 2: OutOfMemory", Subject::kLibraryPool, &kTensorRt, "", "Requested size was "},
    {"std::bad_alloc: out_of_memory", Subject::kLibraryPool, &kRapids, "", "failed to allocate "},
    {"Out of memory error on GPU ", Subject::kLibraryPool, &kPaddle, "", "Cannot allocate "},
    {WatchdogLines::kPhrase, Subject::kCollectiveTimeout, &kWatchdog, "timing out"},
});

}  // namespace

std::span<const Rule> framework_rules() { return kFrameworkRules; }

}  // namespace memvigil
