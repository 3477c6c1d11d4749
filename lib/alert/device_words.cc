#include "alert/device_words.h"

#include <algorithm>

#include "alert/cures/device_cures.h"
#include "alert/names.h"
#include "alert/request_words.h"
#include "alert/wording.h"
#include "base/text.h"
#include "base/units.h"

namespace memvigil {
namespace {

std::string amount(int64_t bytes) { return format_bytes(static_cast<double>(bytes)); }

std::string describe_neighbours(const DeviceShortage& shortage, int64_t others) {
  if (!shortage.usage.context && !shortage.usage.neighbour) {
    return cat("probably a neighbour: about ", amount(others), " of the GPU is not this process's");
  }
  std::string text = cat("a neighbour: other processes hold ", amount(others), " of the GPU");
  const auto& largest = shortage.usage.neighbour;
  return largest ? cat(text, ", pid ", largest->pid, " the most (", amount(largest->bytes), ')') : text;
}

std::string describe_sibling(const DeviceSibling& sibling) {
  const std::string name = sibling.rank     ? cat("rank ", *sibling.rank)
                           : sibling.trains ? "the trainer"
                                            : "another of its processes";
  const std::string who = cat(name, " (pid ", sibling.pid, ") holds ", amount(sibling.held));
  return sibling.releasable < sibling.held / 20
             ? who
             : cat(who, ", with ", amount(sibling.releasable), " of idle cache");
}

std::string describe_siblings(const std::vector<DeviceSibling>& siblings) {
  constexpr size_t kMostNamed = 2;
  std::string text = "the job shares this GPU: ";
  for (size_t index = 0; index < std::min(siblings.size(), kMostNamed); ++index)
    text += cat(index > 0 ? "; " : "", describe_sibling(siblings[index]));
  return siblings.size() > kMostNamed ? cat(text, "; and ", siblings.size() - kMostNamed, " more") : text;
}

DeviceEvidence evidence_of(const DeviceShortage& shortage, const ShortageVerdict& verdict) {
  DeviceEvidence evidence{verdict.cause, shortage.allocator == "PyTorch" ? kCudaAllocatorSetting : "",
                          shortage.usage.context || shortage.usage.neighbour};
  if (verdict.cause != ShortageCause::kSibling) return evidence;
  const DeviceSibling& idlest = *std::ranges::max_element(shortage.siblings, {}, &DeviceSibling::releasable);
  // More requests will follow this one, so the cache must be most of what that process has.
  if (idlest.releasable + shortage.free.value_or(0) >= static_cast<int64_t>(shortage.requested) &&
      idlest.releasable >= idlest.held / 2)
    evidence.idle_sibling = idlest;
  const DeviceSibling& largest = shortage.siblings.front();
  evidence.ranks_share_gpu = shortage.rank && largest.rank && largest.rank != shortage.rank;
  return evidence;
}

std::string describe_cause(const DeviceShortage& shortage, const ShortageVerdict& verdict) {
  switch (verdict.cause) {
    case ShortageCause::kLeak:
      return cat("a leak: live memory has grown by ", amount(shortage.grown),
                 shortage.growing ? cat(", most at ", describe_frame(*shortage.growing)) : "");
    case ShortageCause::kHugeRequest:
      if (shortage.requested > static_cast<uint64_t>(shortage.capacity)) {
        return "one huge request: it could never fit";
      }
      return cat("one huge request: it alone is ", shortage.requested * 100 / shortage.capacity,
                 "% of all there is");
    case ShortageCause::kFragmentation:
      return cat("fragmentation: ", amount(shortage.usage.idle() - shortage.usage.private_pools),
                 " is cached and unused, but in no piece large enough");
    case ShortageCause::kPrivatePools:
      return cat("private pools: ", amount(shortage.usage.private_pools),
                 " is set aside for CUDA graphs or a MemPool, and nothing else may use it");
    case ShortageCause::kHostMemory:
      return cat("host memory: this GPU shares the machine's RAM, and the process has ",
                 amount(shortage.usage.host), " of it on the host");
    case ShortageCause::kContext:
      return cat("the CUDA context has grown to ", amount(shortage.usage.context.value_or(0)),
                 ": it holds loaded kernels, graphs, streams and libraries' handles");
    case ShortageCause::kNeighbour:
      return describe_neighbours(shortage, verdict.others);
    case ShortageCause::kSibling:
      return describe_siblings(shortage.siblings);
    case ShortageCause::kCapped:
      return "probably a cap on this process or pool: the device itself has room";
    case ShortageCause::kFull:
      break;
  }
  return "the job's live data leaves no room";
}

std::string describe_usage(const DeviceShortage& shortage) {
  const DeviceUsage& usage = shortage.usage;
  std::string text = cat(amount(usage.live), " live");
  const auto add = [&](int64_t bytes, const char* what) {
    if (bytes > 0) text += cat(", ", amount(bytes), ' ', what);
  };
  add(usage.idle() - usage.private_pools, "cached");
  add(usage.private_pools, "in private pools");
  if (usage.context > shortage.capacity / 100) add(*usage.context, "in the context");
  add(usage.managed, "managed");
  add(usage.host, "on the host");
  if (shortage.free) text += cat(", ", amount(*shortage.free), " free");
  return cat(text, ", of ", amount(shortage.capacity));
}

}  // namespace

void word_shortage(Finding& finding, const Limit& limit, const DeviceShortage& shortage,
                   const ShortageVerdict& verdict, const std::vector<Site>& sites) {
  finding.kind == Kind::kOversized ? word_oversized(finding, limit) : word_failed(finding, std::nullopt);
  if (shortage.is_for_context)
    finding.message = cat("a CUDA context could not be made for want of ", describe_domain(finding.domain));
  if (limit.bytes > 0) {
    finding.notes.push_back({"cause", describe_cause(shortage, verdict)});
    finding.notes.push_back({"usage", describe_usage(shortage)});
    if (finding.kind != Kind::kOversized) prescribe(finding, device_cures(), evidence_of(shortage, verdict));
  }
  add_largest_sites(finding, sites);
}

}  // namespace memvigil
