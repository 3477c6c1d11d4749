#include "alert/cures/log_cures.h"

#include <array>

#include "alert/cures/size_cures.h"
#include "base/text.h"
#include "base/units.h"

namespace memvigil {
namespace {

std::string less_padding(const LogEvidence& log) {
  if (log.padding <= 0) return "";
  return cat("reshape or transpose ", log.padded_shape, " to save up to ", format_bytes(log.padding),
             ": a TPU pads its two minor dimensions to multiples of 8 and 128");
}

std::string no_unrolled_loop(const LogEvidence& log) {
  if (log.operands == 0) return "";
  return cat(log.wide_operation, " joins ", log.operands,
             " arrays, which suggests an unrolled Python loop or a stack: "
             "use jax.lax.scan, tf.while_loop or one vectorised operation");
}

constexpr auto kLogCures = std::to_array<Cure<LogEvidence>>({
    {.name = "file_system_sharing",
     .needs = "PyTorch's loader ran out of descriptors",
     .gist = "if batches are kept, keep batch.clone() in their place; otherwise call "
             "torch.multiprocessing.set_sharing_strategy(\"file_system\")",
     .applies = [](const LogEvidence& log) { return log.loader_lacks_descriptors; }},
    {.name = "less_padding",
     .needs = "Padding is a good part of the allocations that XLA lists",
     .gist = "reshape or transpose the array that it names",
     .advise = less_padding,
     .untried = "a TPU"},
    {.name = "no_unrolled_loop",
     .needs = "The largest of them comes from an operation with very many operands",
     .gist = "use `jax.lax.scan`, `tf.while_loop` or one vectorised operation",
     .advise = no_unrolled_loop,
     .untried = "a TPU"},
});

}  // namespace

std::span<const Cure<LogEvidence>> log_cures() { return kLogCures; }

void prescribe_for_log(Finding& finding, const LogEvidence& log) {
  if (log.size && prescribe(finding, size_cures(), *log.size)) return;
  if (prescribe(finding, stall_cures(), log.stall)) return;
  if (!prescribe(finding, device_cures(), log.device) && !prescribe(finding, limit_cures(), log.limit))
    prescribe(finding, log_cures(), log);
}

}  // namespace memvigil
