#pragma once

// The programs that a process starts inherit the preload, and also what the process has done to itself.
// Their environment is changed only where memvigil would otherwise harm them.
namespace memvigil {

// They inherit a seccomp filter, and cannot ask about it. Call it before the filter is in force.
void mark_children_as_confined();
bool is_marked_as_confined();

// After a change of user or root the library's file may be out of reach, and their loader would complain.
// This touches no thread-local data: Chromium changes its root on a thread that has none.
void note_change_of_view() noexcept;

// For exec and spawn: `variables`, or a copy that lasts until this thread's next call. Safe after vfork().
char* const* environment_for_child(char* const* variables) noexcept;
// For system() and popen(), which pass on the process's own.
void adapt_own_environment() noexcept;

}  // namespace memvigil
