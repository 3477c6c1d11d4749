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

// The responsible call first, with the one that led to it. Then the other libraries on the way.
void add_libraries(std::string& out, const Stack& stack) {
  const Frame* call = library_of(stack);
  if (call == nullptr) return;
  std::string first = cat(describe_package(*call), ": ", describe_library_call(*call));
  std::string others;
  for (const Frame& frame : stack) {
    if (frame.package.empty() || &frame == call) continue;
    if (frame.package == call->package) {
      first += cat(", from ", describe_library_call({.function = frame.function}));
    } else {
      add_detail(others, "",
                 cat(&frame < call ? "which calls " : "called by ", describe_package(frame), ": ",
                     describe_library_call(frame)));
    }
  }
  add_detail(out, "in", first);
  out += others;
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

// The frames that explain the blamed one: what it called, and who called it.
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
  std::string_view label = "stack";
  for (ptrdiff_t index = 0; index < std::ssize(stack) && index <= centre + kCallers; ++index) {
    if (index == kInnermost && centre - index > 2) {
      add_detail(out, label, cat("... ", centre - index - 1, " more frames"));
      index = centre - 1;
    }
    add_detail(out, label, describe_frame(stack[index]));
    label = "";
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
  for (const Note& note : summarize_threads(finding.threads)) add_detail(out, note.label, note.text);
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
