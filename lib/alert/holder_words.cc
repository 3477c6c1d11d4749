#include "alert/holder_words.h"

#include <algorithm>
#include <cmath>

#include "alert/names.h"
#include "base/text.h"
#include "base/units.h"

namespace memvigil {
namespace {

std::string plural_of(std::string_view noun) {
  constexpr std::array kCommon{"tensor", "array", "dict", "list",     "tuple",
                               "set",    "float", "int",  "exception"};
  if (noun.empty()) return "items";
  if (noun == "str") return "strings";
  return cat(noun, std::ranges::count(kCommon, noun) > 0 ? "s" : " objects");
}

std::string format_items(double count) {
  const int64_t tenths = std::llround(count * 10);
  return tenths < 100 && tenths % 10 != 0 ? format_fixed(count, 1) : format_count(std::llround(count));
}

std::string describe_gain(const Holder& holder) {
  const char* unit = holder.per_step ? "step" : "second";
  if (holder.item_rate >= 0.95) return cat(", +", format_items(holder.item_rate), " per ", unit);
  // A few lumps do not tell how far apart they are.
  constexpr double kEnoughItems = 32;
  if (const double gained = holder.item_rate * holder.span; gained > 0 && gained < kEnoughItems)
    return cat(", +", format_items(gained), " within ", format_items(holder.span), ' ', unit, 's');
  if (holder.item_rate > 0) return cat(", +1 every ", format_items(1 / holder.item_rate), ' ', unit, 's');
  return holder.byte_rate > 0 ? cat(", +", format_bytes(holder.byte_rate), " per ", unit) : "";
}

std::string describe_variable(const Holder& holder, const std::string& count, const std::string& size) {
  using enum Holder::Kept;
  const std::string gain = describe_gain(holder);
  const std::string place = holder.form == Holder::Form::kNamelessList
                                ? "a list that has no name, such as one that is still being built"
                            : holder.scope.empty() ? cat('`', holder.path, '`')
                                                   : cat('`', holder.path, "` in ", holder.scope, "()");
  if (holder.form == Holder::Form::kChain)
    return cat(place, ": chain of ", plural_of(holder.noun), ", each linked to the next", gain);
  if (holder.kept == kGraphs && holder.noun == "tensor")
    return cat(place, ", a tensor that keeps an autograd graph", size, gain);
  const std::string contents = holder.noun == kFunctionCacheNoun ? cat("function cache", size)
                               : holder.length == 0
                                   ? cat(holder.noun, size)
                                   : cat(holder.noun, " of ", count, plural_of(holder.item_noun));
  if (holder.kept == kNativeObjects)
    return holder.item_rate > 0 ? cat(place, ": ", contents, gain, "; each keeps native memory")
                                : cat(place, ": ", holder.noun, ", whose native memory grows");
  return cat(place, ": ", contents, gain,
             holder.kept == kGraphs  ? "; its tensors each keep an autograd graph"
             : holder.kept == kViews ? "; it keeps small views, and each pins a large storage"
                                     : "");
}

std::string describe_end(const Holder& holder, int64_t leak_bytes) {
  if (!holder.resetter.empty()) return cat("; it grows until `", holder.resetter, "` is reset");
  if (holder.capacity == 0) return "";
  const int64_t more = holder.bound().value_or(0) - leak_bytes;
  return cat("; it is full at ", format_count(holder.capacity), " items",
             more > 0 ? cat(", after about ", format_bytes(static_cast<double>(more)), " more") : "");
}

std::string describe_share(double share) {
  if (share <= 0) return "";
  // Both rates are estimates.
  if (share >= 0.75) return "; that is all of the leak, or nearly";
  return cat("; that is about ", 10 * std::lround(10 * share), "% of the leak");
}

std::string describe_native_root(const Holder& holder) {
  using enum Holder::Form;
  const char* kind = holder.form == kThreadLocal ? "thread-local" : "global";
  if (holder.form == kBlocks) return cat("blocks from ", describe_frame(holder.container.value_or(Frame())));
  return cat(holder.form == kStack ? "a variable on the main thread's stack"
             : holder.path.empty() ? cat("a ", kind)
                                   : cat("the ", kind, " `", holder.path, '`'),
             holder.in_library && !holder.scope.empty() ? cat(" of ", holder.scope) : "",
             holder.container ? cat(", through a block from ", describe_frame(*holder.container)) : "");
}

std::string describe_direct_buffers(const Holder& holder) {
  return cat("direct buffers, which stay until a collection finds them unreachable. The JVM forces one at ",
             holder.capacity > 0
                 ? cat("its MaxDirectMemorySize of ", format_bytes(static_cast<double>(holder.capacity)))
                 : "its limit for them",
             ", and fails only if they are still in use");
}

}  // namespace

std::string word_holder(Holder holder, const Finding& leak) {
  if (!holder.words.empty()) return holder.words;
  const auto leak_bytes = static_cast<int64_t>(leak.bytes);
  // Its weight is estimated from a sample of its items, and the leak's rate is measured.
  double share = 0;
  if (const auto& rate = holder.per_step ? leak.bytes_per_step : leak.bytes_per_second; rate > 0) {
    share = holder.whole.empty() ? holder.byte_rate / *rate : 0;
    // Where the growth comes in lumps, the totals tell more than the rates.
    if (share > 0 && holder.leak_bytes > 0 && holder.item_rate > 0 && holder.item_rate < 1)
      share = std::max(share, static_cast<double>(holder.bytes) / static_cast<double>(holder.leak_bytes));
    holder.byte_rate = std::min(holder.byte_rate, *rate);
  }
  const std::string witnesses =
      holder.checked == 1 ? "the block that was checked"
                          : cat(holder.agreeing, " of ", holder.checked, " blocks that were checked");
  const bool is_outgrown = leak_bytes > holder.leak_bytes + holder.leak_bytes / 4;
  const std::string count = is_outgrown ? "" : cat(format_count(holder.length), ' ');
  const std::string size = is_outgrown ? "" : cat(" of ", format_bytes(static_cast<double>(holder.bytes)));
  switch (holder.form) {
    case Holder::Form::kNoVariable:
      return "no variable that was seen to grow";
    case Holder::Form::kLost:
      return cat("nothing: no variable or pointer leads to ", witnesses);
    case Holder::Form::kLostCycle:
      return cat("nothing but a cycle: only pointers from lost blocks lead to ", witnesses);
    case Holder::Form::kNativeCycle:
      return cat("a cycle through native code, which no collection frees: no variable leads to ", witnesses);
    case Holder::Form::kGarbage:
      return holder.checked == 0
                 ? "reference cycles, perhaps"
                 : cat("reference cycles that wait for the garbage collector: no variable leads to ",
                       witnesses);
    case Holder::Form::kGlobal:
    case Holder::Form::kThreadLocal:
    case Holder::Form::kStack:
    case Holder::Form::kBlocks:
      return cat(describe_native_root(holder), ": pointers lead from there to ", witnesses);
    case Holder::Form::kDirectBuffers:
      return describe_direct_buffers(holder);
    case Holder::Form::kNativeGraph:
      return "an autograd graph: its nodes pile up on this line, from step to step";
    case Holder::Form::kCompileCache:
      return cat(holder.path.empty() ? cat(holder.noun, "'s compile caches")
                                     : cat("the compile cache of `", holder.path, '`'),
                 ": ", count, "executables", describe_gain(holder));
    default:
      return cat(describe_variable(holder, count, size),
                 holder.whole.empty() ? "" : cat("; other parts of `", holder.whole, "` grow too"),
                 describe_share(share),
                 holder.rival.empty() ? "" : cat("; `", holder.rival, "` grows as fast"),
                 describe_end(holder, leak_bytes),
                 holder.is_guess() ? " (by its size at exit, which is the leak's)" : "");
  }
}

}  // namespace memvigil
