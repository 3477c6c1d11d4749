#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/finding.h"

namespace memvigil {

// Lines about the same subject are told as one failure.
enum class Subject : uint8_t {
  kLargeAlloc,
  kBadAlloc,
  kHostRequest,
  kPythonMemory,
  kFork,
  kJavaHeap,
  kJavaOffHeap,
  kSharedMemory,
  kWorkerKilled,
  kKernelKill,
  kSlurmKill,
  kContainerKill,
  kRayKill,
  kSigkill,
  kTorchDevice,
  kCudaCall,
  kNd4jDevice,
  kXlaRuntime,
  kXlaHbm,
  kXlaOnChip,
};

// What one line says. A line that only adds detail to another has no message.
struct Failure {
  std::string message;
  std::optional<uint64_t> requested;
  std::vector<Note> notes;
  std::vector<std::string> advice;
  bool harmless = false;  // a notice about a request that succeeded
};

struct Rule {
  std::string_view phrase;  // at least four bytes
  Subject subject;
  std::optional<Failure> (*decode)(std::string_view line);  // nothing when the phrase misled
};

// Of all the rules, the first that decodes a line has it.
std::span<const Rule> device_rules();
std::span<const Rule> xla_rules();
std::span<const Rule> host_rules();
std::span<const Rule> kill_rules();

inline constexpr std::string_view kWatchAdvice =
    "if it had run for a while, suspect a leak: `memvigil run -- COMMAND` names the line that grows";

enum class Precision : uint8_t { kExact, kRounded };

// The failure, told of the request's size and of what a huge size may really be.
Failure with_request(Failure failure, std::optional<uint64_t> bytes, Precision precision = Precision::kExact);

}  // namespace memvigil
