#include "alert/device_words.h"

#include "alert/request_words.h"
#include "alert/wording.h"
#include "base/text.h"
#include "base/units.h"

namespace memvigil {
namespace {

std::string amount(int64_t bytes) { return format_bytes(static_cast<double>(bytes)); }

std::string describe_neighbours(const DeviceShortage& shortage, int64_t others) {
  if (!shortage.overhead && !shortage.neighbour) {
    return cat("probably a neighbour: about ", amount(others), " of the GPU is not this process's");
  }
  std::string text = cat("a neighbour: other processes hold ", amount(others), " of the GPU");
  if (!shortage.neighbour) return text;
  return cat(text, ", pid ", shortage.neighbour->pid, " the most (", amount(shortage.neighbour->bytes), ')');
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
      return cat("fragmentation: ", amount(shortage.idle),
                 " is cached and unused, but in no piece large enough");
    case ShortageCause::kNeighbour:
      return describe_neighbours(shortage, verdict.others);
    case ShortageCause::kCapped:
      return "probably a cap on this process or pool: the device itself has room";
    case ShortageCause::kFull:
      break;
  }
  return "the job's live data leaves no room";
}

std::string shortage_advice(const DeviceShortage& shortage, ShortageCause cause) {
  switch (cause) {
    case ShortageCause::kLeak:
      return "free what the growing line allocates; a smaller batch would only delay this";
    case ShortageCause::kHugeRequest:
      return "check the shapes at this line, or work in smaller pieces";
    case ShortageCause::kFragmentation:
      return shortage.allocator == "PyTorch" ? kPyTorchFragmentationAdvice
                                             : "pad inputs to a few fixed shapes";
    case ShortageCause::kNeighbour:
      return "see nvidia-smi, and give each job its own GPU with CUDA_VISIBLE_DEVICES";
    case ShortageCause::kCapped:
      return shortage.allocator == "PyTorch" ? "raise torch.cuda.set_per_process_memory_fraction()" : "";
    case ShortageCause::kFull:
      break;
  }
  return "a smaller batch, activation checkpointing or lower precision";
}

std::string describe_usage(const DeviceShortage& shortage) {
  std::string text = cat(amount(shortage.live), " live");
  if (shortage.idle > 0) text += cat(", ", amount(shortage.idle), " cached");
  if (shortage.free) text += cat(", ", amount(*shortage.free), " free");
  return cat(text, ", of ", amount(shortage.capacity));
}

}  // namespace

void word_shortage(Finding& finding, const Limit& limit, const DeviceShortage& shortage,
                   const ShortageVerdict& verdict, const std::vector<Site>& sites) {
  finding.kind == Kind::kOversized ? word_oversized(finding, limit) : word_failed(finding, std::nullopt);
  if (limit.bytes > 0) {
    finding.notes.push_back({"cause", describe_cause(shortage, verdict)});
    finding.notes.push_back({"usage", describe_usage(shortage)});
    if (finding.advice.empty()) finding.advice = shortage_advice(shortage, verdict.cause);
  }
  add_largest_sites(finding, sites);
}

}  // namespace memvigil
