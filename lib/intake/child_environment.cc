#include "intake/child_environment.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <memory>
#include <utility>

#include "base/text.h"
#include "runtime/process_state.h"

namespace memvigil {
namespace {

constexpr std::string_view kConfinedMark = "MEMVIGIL_CONFINED=1";
constexpr std::string_view kPreloadStart = "LD_PRELOAD=";

constinit std::atomic<bool> marks_children = false;
constinit std::atomic<bool> view_has_changed = false;
constinit std::atomic<bool> was_out_of_reach = false;

struct ChangedEnvironment {
  std::vector<char*> variables;
  std::string preload;
};

// A confined process goes by its last look.
bool is_out_of_reach(const std::string& library) {
  if (marks_children || !view_has_changed || !contains(library, "/")) return was_out_of_reach;
  // The first call goes by the rights that outlast exec. Only the second heeds Landlock.
  const long file = access(library.c_str(), R_OK) != 0
                        ? -1
                        : syscall(SYS_openat, AT_FDCWD, library.c_str(), O_RDONLY | O_CLOEXEC);
  if (file >= 0) syscall(SYS_close, file);
  return was_out_of_reach = file < 0;
}

// Empty if it can stay as it is.
std::string reachable_part(std::string_view preload) {
  std::string rest;
  bool differs = false;
  for (const std::string_view library : split(preload.substr(kPreloadStart.size()), ": ")) {
    const bool goes = base_name(library).starts_with("libmemvigil") && is_out_of_reach(std::string(library));
    if (!goes) rest += cat(rest.empty() ? "" : ":", library);
    differs |= goes;
  }
  return differs ? cat(kPreloadStart, rest) : "";
}

// Null if they can stay as they are, or there is no memory for a copy.
ChangedEnvironment* change_environment(char* const* variables) noexcept try {
  if (!marks_children && !view_has_changed) return nullptr;
  const ReentryGuard guard;
  auto changed = std::make_unique<ChangedEnvironment>();
  bool leads_to_memvigil = false;
  bool is_marked = false;
  for (; variables != nullptr && *variables != nullptr; ++variables) {
    const std::string_view assignment = *variables;
    is_marked |= assignment == kConfinedMark;
    leads_to_memvigil |=
        starts_with_any(assignment, {kPreloadStart, "PYTHONPATH="}) && contains(assignment, "memvigil");
    const bool is_changed = assignment.starts_with(kPreloadStart) && changed->preload.empty() &&
                            !(changed->preload = reachable_part(assignment)).empty();
    changed->variables.push_back(is_changed ? changed->preload.data() : *variables);
  }
  const bool needs_mark = marks_children && leads_to_memvigil && !is_marked;
  if (needs_mark) changed->variables.push_back(const_cast<char*>(kConfinedMark.data()));
  changed->variables.push_back(nullptr);
  return needs_mark || !changed->preload.empty() ? changed.release() : nullptr;
} catch (const std::exception&) {
  return nullptr;
}

}  // namespace

void mark_children_as_confined() {
  environment_for_child(environ);  // for a last look at the library
  marks_children = true;
}

bool is_marked_as_confined() {
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    if (*variable == kConfinedMark) marks_children = true;
  }
  return marks_children;
}

void note_change_of_view() noexcept { view_has_changed = true; }

char* const* environment_for_child(char* const* variables) noexcept {
  static __thread ChangedEnvironment* last __attribute__((tls_model("initial-exec"))) = nullptr;
  ChangedEnvironment* changed = change_environment(variables);
  if (changed == nullptr) return variables;
  delete std::exchange(last, changed);
  return changed->variables.data();
}

// Unlike setenv(), this frees nothing that another thread may be reading.
void adapt_own_environment() noexcept {
  if (ChangedEnvironment* changed = change_environment(environ)) environ = changed->variables.data();
}

}  // namespace memvigil
