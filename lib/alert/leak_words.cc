#include "alert/leak_words.h"

#include <algorithm>

#include "alert/cures/leak_cures.h"
#include "alert/forecast_words.h"
#include "alert/holder_words.h"
#include "alert/names.h"
#include "base/text.h"
#include "base/units.h"

namespace memvigil {
namespace {

std::string time_left_at_own_pace(const Finding& finding, const Budget& budget) {
  const auto headroom = static_cast<double>(budget.headroom());
  const auto steps =
      finding.bytes_per_step ? std::optional(headroom / *finding.bytes_per_step) : std::nullopt;
  return describe_time_left(steps, headroom / finding.bytes_per_second.value_or(0), budget.limit);
}

std::string explain_items(Domain domain, const LeakCircumstances& circumstances) {
  if (domain == Domain::threads()) return "threads are started and do not end";
  if (!circumstances.subject) return "";
  return cat("most are ", *circumstances.subject,
             circumstances.cause.bytes > 0 ? ", each opened once, as shards are" : "");
}

std::string explain_device_growth(const Finding& finding) {
  if (finding.leak_class == LeakClass::kFragmentation) {
    return "live bytes are flat, but more and more cache is stranded between tensors; the line is a guess, "
           "as the last to need more";
  }
  if (finding.leak_class == LeakClass::kContext)
    return "it is the CUDA context that grows, as it does with each new kernel, graph, stream or library "
           "handle";
  const auto entry = std::ranges::find_if(
      finding.stack, [](const Frame& frame) { return frame.function.starts_with("Java_"); });
  if (entry == finding.stack.end()) return "";
  return cat("Java reaches it through ", entry->function, ", and its collector does not count such memory");
}

std::string explain_heap_growth(const LeakCircumstances& circumstances) {
  const Site& site = circumstances.site;
  if (site.origin == Origin::kPythonArena) return "small Python objects pile up";
  if (site.origin == Origin::kReservation) {
    if (circumstances.objects_sampled) return "Python objects pile up";
    return cat("it is in a pool of ", circumstances.subject.value_or("a library"),
               ", whose blocks memvigil cannot see; a pool takes more when it is full");
  }
  return std::ranges::count(site.stack, "ffi_call", &Frame::function) > 0 ? "a C library allocates it" : "";
}

std::string explain_growth(const Finding& finding, const LeakCircumstances& circumstances) {
  if (finding.domain.counts_items()) return explain_items(finding.domain, circumstances);
  if ((finding.domain.is_device() || finding.domain == Domain::pinned()) &&
      finding.leak_class != LeakClass::kCache)
    return explain_device_growth(finding);
  if (!finding.leak_class) {
    return circumstances.interposed
               ? "the kernel counts more, but no malloc or mmap that memvigil sees explains it"
               : "malloc is not interposed, so no line can be named";
  }
  switch (*finding.leak_class) {
    case LeakClass::kHeap:
      return explain_heap_growth(circumstances);
    case LeakClass::kFragmentation:
      return cat("live bytes are flat, but malloc holds ", format_bytes(circumstances.cause.bytes),
                 " of free holes; the line is a guess, as the busiest");
    case LeakClass::kMapping:
      return "more and more memory is mapped, and stays so";
    case LeakClass::kLateTouch: {
      const int64_t to_come = finding.bound_bytes.value_or(0) - static_cast<int64_t>(finding.bytes);
      return cat("a buffer allocated earlier takes memory as it is written",
                 to_come > 0
                     ? cat("; ", format_bytes(static_cast<double>(to_come)), " of it is still to come")
                     : "");
    }
    case LeakClass::kCopyOnWrite:
      return "this forked process copies its parent's pages; in Python, reading an object is enough";
    case LeakClass::kShared:
      return "shared memory stays mapped, as a batch from a loader worker does while it is kept";
    case LeakClass::kCache:
      return "new code is compiled and cached again and again";
    case LeakClass::kDoesNotFit:
    case LeakClass::kContext:
      break;
  }
  return "";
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

void word_leak_cause(Finding& finding, const LeakCircumstances& circumstances,
                     const std::optional<Holder>& holder) {
  finding.holder = holder ? word_holder(*holder, finding) : "";
  if (holder && holder->form == Holder::Form::kDirectBuffers)
    finding.left.clear();  // the machine's is not their limit
  prescribe(finding, leak_cures(), {finding, holder, circumstances.glibc_allocator});
  finding.notes.clear();
  if (const std::string why = explain_growth(finding, circumstances); !why.empty())
    finding.notes.push_back({"why", why});
  if (circumstances.site.origin == Origin::kPythonArena && finding.leak_class == LeakClass::kHeap &&
      !circumstances.objects_sampled) {
    finding.notes.push_back({"note", "the line is a guess: Python's heap was fullest there"});
  }
  if (circumstances.site.origin == Origin::kReservation && !circumstances.objects_sampled &&
      !circumstances.in_one_call && finding.blame && finding.blame->user) {
    finding.notes.push_back({"note", "the line is a guess: the pool grew there"});
  }
  if (circumstances.site.borrowed) {
    finding.notes.push_back(
        {"note", cat("a native thread ", finding.domain.counts_items() ? "makes them" : "allocates it",
                     "; the Python line is where the main thread was then")});
  }
  if (!finding.step)
    finding.notes.push_back({"note", "no steps are seen here, so growth is measured by the clock"});
}

}  // namespace memvigil
