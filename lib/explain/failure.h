#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "alert/cures/log_cures.h"
#include "model/finding.h"

namespace memvigil {

// Lines about the same subject are told as one failure.
enum class Subject : uint8_t {
  kLargeAlloc,
  kBadAlloc,
  kHostRequest,
  kPythonMemory,
  kEnomem,
  kFileMap,
  kLockedMemory,
  kStaticTls,
  kDescriptors,
  kLoaderDescriptors,
  kThreads,
  kJavaHeap,
  kJavaOffHeap,
  kJavaNative,
  kSpark,
  kSharedMemory,
  kNcclShm,
  kRayStore,
  kWorkerKilled,
  kKernelKill,
  kUnitKill,
  kDaemonKill,
  kSchedulerKill,
  kContainerKill,
  kClusterKill,
  kSigkill,
  kTorchDevice,
  kDeviceCall,
  kNcclBuffer,
  kKernelResources,
  kLibraryPool,
  kKvCache,
  kModelFit,
  kCacheNotice,
  kRetryNotice,
  kTensorFlowNotice,
  kNd4jDevice,
  kXlaRuntime,
  kXlaHbm,
  kXlaOnChip,
  kCollectiveTimeout,
  kJitMappings,
  kWorkerVanished,
  kAnyRefusal,  // that no rule knows
};

// What one line says. A line that only adds detail to another has no message.
struct Failure {
  std::string message;
  std::optional<uint64_t> requested;
  std::vector<Note> notes;
  LogEvidence evidence;
  bool harmless = false;         // a notice, which tells of no shortage that stopped anything
  bool is_beyond_watch = false;  // `memvigil run` would not see this memory
};

// Names the settings that govern what ran short. A log seldom shows that changing one would be the cure.
Note set_by(std::string_view settings);

enum class Precision : uint8_t { kExact, kRounded };

// The failure, told of the request's size and of what a huge size may really be.
Failure with_request(Failure failure, std::optional<uint64_t> bytes, Precision precision = Precision::kExact);

}  // namespace memvigil
