#include "alert/wording.h"

#include <algorithm>

#include "alert/thread_words.h"
#include "base/text.h"
#include "base/units.h"
#include "model/code_roles.h"

namespace memvigil {
namespace {

void add_detail(std::string& out, std::string_view label, std::string_view text) {
  if (text.empty()) return;
  const std::string shown = printable(label);
  out += cat("  ", shown, std::string(6 - std::min<size_t>(shown.size(), 5), ' '), printable(text), '\n');
}

// In call order: the libraries on the way, the responsible one, and those that it calls.
void add_libraries(std::string& out, const Stack& stack) {
  const Frame* call = library_of(stack);
  if (call == nullptr) return;
  std::string caller;  // within the responsible library
  for (auto frame = stack.rbegin(); frame != stack.rend(); ++frame) {
    if (&*frame == call) {
      add_detail(out, "in", cat(describe_package(*call), ": ", caller, describe_library_call(*call)));
    } else if (!frame->package.empty() && frame->package == call->package) {
      caller = cat(describe_library_call({.function = frame->function}), ", which calls ");
    } else if (!frame->package.empty()) {
      const std::string text = cat(describe_package(*frame), ": ", describe_library_call(*frame));
      &*frame > call ? add_detail(out, "via", text) : add_detail(out, "", cat("which calls ", text));
    }
  }
}

// Without the frames that every allocation passes through. In a stall the innermost one is the wait.
Stack telling_frames(const Finding& finding) {
  const bool is_stall = finding.kind == Kind::kStall;
  const size_t allocator = is_stall ? 0 : allocator_depth(finding.stack);
  Stack frames;
  for (size_t index = 0; index < finding.stack.size(); ++index) {
    const Frame& frame = finding.stack[index];
    const bool is_wait = is_stall && index == 0 && !is_memvigils_file(frame.file);
    if (is_wait || frame == finding.blame || frame.responsible || (index >= allocator && !is_plumbing(frame)))
      frames.push_back(frame);
  }
  return frames;
}

// In call order: who called the blamed frame, what that called, each library's telling frame, and the last
// few.
void add_stack(std::string& out, const Finding& finding) {
  const Stack stack = telling_frames(finding);
  const auto blamed = finding.blame ? std::ranges::find(stack, *finding.blame) : stack.end();
  if (finding.kind == Kind::kLeak || finding.kind == Kind::kOomForecast || finding.kind == Kind::kKilled ||
      finding.peak) {
    if (blamed == stack.end()) return;
    const auto caller = std::find_if(blamed + 1, stack.end(), [](const Frame& frame) { return frame.user; });
    if (caller != stack.end()) add_detail(out, "from", describe_frame(*caller));
    return;
  }
  constexpr ptrdiff_t kInnermost = 4;
  constexpr ptrdiff_t kCallers = 6;
  const ptrdiff_t centre = blamed == stack.end() ? kInnermost : blamed - stack.begin();
  const auto matters = [&](ptrdiff_t index) {
    return index < kInnermost || (index >= centre - 1 && index <= centre + kCallers) ||
           !stack[index].package.empty();
  };
  std::string_view label = "stack";
  for (ptrdiff_t index = std::ssize(stack) - 1; index >= 0; label = "") {
    ptrdiff_t next = index;
    while (!matters(next)) --next;
    const ptrdiff_t skipped = index - next;
    add_detail(out, label, skipped > 1 ? cat("... ", skipped, " more frames") : describe_frame(stack[index]));
    index = skipped > 1 ? next : index - 1;
  }
}

}  // namespace

std::string describe_details(const Finding& finding) {
  std::string out;
  if (const auto& blame = finding.blame)
    add_detail(out, "at", cat(describe_frame(*blame), blame->source.empty() ? "" : ": ", blame->source));
  add_libraries(out, finding.stack);
  add_stack(out, finding);
  if (!finding.holder.empty()) add_detail(out, "held", cat("by ", finding.holder));
  for (const Note& note : finding.notes) add_detail(out, note.label, note.text);
  for (const Note& note : summarize_threads(finding.threads, finding.stack))
    add_detail(out, note.label, note.text);
  if (finding.active) add_detail(out, "left", finding.left);
  add_detail(out, "try", finding.advice);
  return out;
}

std::string describe_place(const Finding& finding) {
  Finding brief{.blame = finding.blame};
  if (const Frame* call = library_of(finding.stack)) brief.stack = {*call};
  return describe_details(brief);
}

std::string describe_alert(const Finding& finding, const std::string& process) {
  return cat("memvigil: ", name_of(finding.kind), ": ", printable(finding.message), " [", process, "]\n",
             describe_details(finding));
}

std::string describe_ending(const Finding& finding, const std::string& process) {
  return cat("memvigil: ended: ", name_of(finding.kind),
             finding.blame ? cat(" at ", describe_frame(*finding.blame)) : "", ": ",
             printable(finding.message), " [", process, "]\n");
}

std::string describe_holder(const Finding& finding, const std::string& process) {
  return cat("memvigil: holder: found for the leak above [", process, "]\n",
             describe_details({.blame = finding.blame, .holder = finding.holder, .advice = finding.advice}));
}

}  // namespace memvigil
