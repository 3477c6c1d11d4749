#include "alert/leak_words.h"

#include <algorithm>
#include <cctype>

#include "alert/device_words.h"
#include "alert/forecast_words.h"
#include "alert/names.h"
#include "base/text.h"
#include "base/units.h"
#include "model/code_roles.h"

namespace memvigil {
namespace {

std::string time_left_at_own_pace(const Finding& finding, const Budget& budget) {
  const auto headroom = static_cast<double>(budget.headroom());
  const auto steps =
      finding.bytes_per_step ? std::optional(headroom / *finding.bytes_per_step) : std::nullopt;
  return describe_time_left(steps, headroom / finding.bytes_per_second.value_or(0), budget.limit);
}

struct CauseWords {
  std::string why;
  std::string advice;
};

// Until a holder is found, the library and the caller are both suspects.
std::string advice_for_library(const Stack& stack) {
  const Frame* call = library_of(stack);
  if (call == nullptr) return {};
  if (call->package == kPythonPackage) return "see what keeps the result of this call";
  // A library that hands out memory from its own allocator mostly does so for the caller to keep.
  const bool is_innermost =
      std::all_of(stack.data(), call, [](const Frame& frame) { return frame.package.empty(); });
  if (is_innermost && allocator_depth(stack) > 0) {
    return cat("see what keeps the result of this call; if nothing of yours does, try another version of ",
               call->package);
  }
  return cat("if you keep no result of this call, ", call->package,
             " does: close, clear or remake its object from time to time, or try another version");
}

CauseWords word_heap_cause(const Site& site) {
  if (site.origin == Origin::kPythonArena) {
    const std::string advice = advice_for_library(site.stack);
    return {"small Python objects pile up",
            advice.empty() ? "see what keeps the objects that this line makes" : advice};
  }
  const bool through_ffi =
      std::ranges::any_of(site.stack, [](const Frame& frame) { return frame.function == "ffi_call"; });
  if (through_ffi)
    return {"a C library allocates it",
            "check that each handle it returns is passed to its close or free function"};
  return {"", advice_for_library(site.stack)};
}

// Most mappings are an allocator's, which the user can neither see nor unmap.
CauseWords word_mapping_cause(const Stack& stack) {
  const auto is_users_mapping = [](const Frame& frame) {
    return base_name(frame.module).starts_with("mmap.") || contains(frame.function, "mmap_object") ||
           contains(frame.source, "mmap(");
  };
  if (stack.empty() || stack.front().user || std::ranges::any_of(stack, is_users_mapping))
    return {"mappings are made and never unmapped", "close or munmap each mapping when it is done with"};
  return {"code beneath this line maps ever more memory, as a library's own allocator does",
          advice_for_library(stack)};
}

CauseWords word_item_cause(Domain domain, const LeakCircumstances& circumstances) {
  if (domain == Domain::threads()) {
    return {"threads are started and do not end",
            "make one pool, client or writer and use it again, or shut each down when it is done with"};
  }
  const std::string why = circumstances.subject ? cat("most are ", *circumstances.subject) : "";
  if (circumstances.cause.bytes > 0) return {cat(why, ", each opened once, as shards are"), ""};
  if (circumstances.cause.leak_class == LeakClass::kShared) {
    return {cat(why, "; a tensor from a loader worker holds one while it is kept"),
            "keep tensor.clone() or only what you need of it; close your own segments"};
  }
  return {why,
          "close each, or what owns it, when it is done with; a higher `ulimit -n` only puts off the end"};
}

CauseWords word_pool_cause(const LeakCircumstances& circumstances) {
  if (circumstances.objects_sampled)
    return {"Python objects pile up", "flush or bound the container that keeps them"};
  return {cat("it is in a pool of ", circumstances.subject.value_or("a library"),
              ", whose blocks memvigil cannot see; a pool takes more when it is full"),
          ""};
}

CauseWords word_device_cause(std::optional<LeakClass> leak_class, const LeakCircumstances& circumstances) {
  if (leak_class == LeakClass::kFragmentation) {
    return {
        "live bytes are flat, but more and more cache is stranded between tensors; the line is a guess, as "
        "the "
        "last to need more",
        kPyTorchFragmentationAdvice};
  }
  const auto is_jni = [](const Frame& frame) { return frame.function.starts_with("Java_"); };
  const Stack& stack = circumstances.site.stack;
  if (const auto entry = std::ranges::find_if(stack, is_jni); entry != stack.end()) {
    return {
        cat("Java reaches it through ", entry->function, ", and its collector does not count such memory"),
        "close each native array or workspace when it is done with"};
  }
  return {};
}

CauseWords word_cause(std::optional<LeakClass> leak_class, const LeakCircumstances& circumstances) {
  const std::string bytes = format_bytes(circumstances.cause.bytes);
  if (!leak_class && !circumstances.interposed) {
    return {"malloc is not interposed, so no line can be named",
            "start the job with `memvigil run --`, in a build with no sanitizer or built-in allocator"};
  }
  if (!leak_class)
    return {"the kernel counts more, but no malloc or mmap that memvigil sees explains it", ""};
  switch (*leak_class) {
    case LeakClass::kHeap:
      return circumstances.site.origin == Origin::kReservation ? word_pool_cause(circumstances)
                                                               : word_heap_cause(circumstances.site);
    case LeakClass::kFragmentation:
      return {cat("live bytes are flat, but malloc holds ", bytes,
                  " of free holes; the line is a guess, as the busiest"),
              circumstances.glibc_allocator
                  ? "memvigil run --allocator tcmalloc, or copy small results out of large temporary buffers"
                  : "pad to a few fixed sizes, or copy small results out of large temporary buffers"};
    case LeakClass::kMapping:
      return word_mapping_cause(circumstances.site.stack);
    case LeakClass::kLateTouch:
      return {
          cat("a buffer allocated earlier takes memory as it is written; ", bytes, " of it is still to come"),
          "check that the whole buffer fits, or fill it at the start to find out at once"};
    case LeakClass::kCopyOnWrite:
      return {"this forked process copies its parent's pages; in Python, reading an object is enough",
              "keep the dataset in NumPy, Arrow or tensor arrays instead of lists and dicts"};
    case LeakClass::kShared:
      return {"shared memory stays mapped, as a batch from a loader worker does while it is kept",
              "keep batch.clone() or only what you need of it; close and unlink your own segments"};
    case LeakClass::kCache:
      return {"new code is compiled and cached again and again, as happens for each new shape",
              "pad inputs to a few fixed shapes, and compile each function once, outside the loop"};
    case LeakClass::kDoesNotFit:
      break;
  }
  return {};
}

}  // namespace

void word_leak_figures(Finding& finding, const Leak& leak, const std::optional<Budget>& budget) {
  const std::string rate =
      finding.bytes_per_step
          ? cat(format_amount(leak.unit, *finding.bytes_per_step), " per step")
          : cat(format_amount(leak.unit, finding.bytes_per_second.value_or(0)), " per second");
  const std::string span = finding.bytes_per_step
                               ? cat("steps ", leak.since.step, '-', leak.until.step)
                               : cat("over ", format_seconds(leak.until.seconds - leak.since.seconds));
  finding.message = cat(describe_domain(finding.domain), finding.active ? " grows " : " grew ", rate,
                        finding.phase.empty() ? "" : cat(", only in ", finding.phase), " (", span, ", ",
                        format_amount(leak.unit, static_cast<double>(finding.bytes)),
                        finding.active ? " so far)" : ") and then stopped");
  finding.left = finding.active && budget ? time_left_at_own_pace(finding, *budget) : "";
}

std::string without_size(std::string holder) {
  // The size comes between the holder's name and its rate.
  const size_t rate = holder.find(", +");
  const size_t of = rate == std::string::npos ? rate : holder.rfind(" of ", rate);
  if (of == std::string::npos || std::isdigit(static_cast<unsigned char>(holder[of + 4])) == 0) return holder;
  const size_t number_end = std::min(holder.find(' ', of + 4), rate);
  const bool is_bytes = parse_bytes(holder.substr(of + 4, rate - of - 4)).has_value();
  return is_bytes ? holder.erase(of, rate - of) : holder.erase(of + 3, number_end - of - 3);
}

void word_leak_cause(Finding& finding, const LeakCircumstances& circumstances) {
  const bool in_cuda = finding.domain.is_device() || finding.domain == Domain::pinned();
  const auto [why, advice] = finding.domain.counts_items() ? word_item_cause(finding.domain, circumstances)
                             : in_cuda && finding.leak_class != LeakClass::kCache
                                 ? word_device_cause(finding.leak_class, circumstances)
                                 : word_cause(finding.leak_class, circumstances);
  finding.advice = advice;
  finding.notes.clear();
  if (!why.empty()) finding.notes.push_back({"why", why});
  if (circumstances.site.origin == Origin::kPythonArena && finding.leak_class == LeakClass::kHeap &&
      !circumstances.objects_sampled) {
    finding.notes.push_back({"note", "the line is a guess: Python's heap was fullest there"});
  }
  if (circumstances.site.origin == Origin::kReservation && !circumstances.objects_sampled && finding.blame &&
      finding.blame->user) {
    finding.notes.push_back({"note", circumstances.pool_watched
                                         ? "the line is a guess: the pool grew while it ran"
                                         : "the line is a guess: the pool was enlarged there"});
  }
  if (circumstances.site.borrowed) {
    finding.notes.push_back(
        {"note", cat("a native thread ", finding.domain.counts_items() ? "makes them" : "allocates it",
                     "; the Python line is where the main thread was then")});
  }
  if (!circumstances.has_steps)
    finding.notes.push_back({"note", "no steps are seen here, so this may only be loading"});
}

}  // namespace memvigil
