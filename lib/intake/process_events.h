#pragma once

// What the hooks tell of the process: loading, forking, unloading and leaving.
namespace memvigil {

enum class Interposition { kInterposed, kHiddenByAllocator, kLoadedLate };

// From the library's constructor. `hider` is the binary whose malloc comes first, if not ours.
void on_library_load(Interposition interposition, const char* hider) noexcept;

// For the job's own calls, which show that it is worth watching. Call within guarded().
void begin_watching();

// For calls that replace a descriptor on purpose. Safe in a signal handler.
void on_redirect(int descriptor) noexcept;

// For _exit(), which may be called from a signal handler.
void on_abrupt_exit(int code) noexcept;

// Runs `unload`, and notes which code it unloads.
int while_unloading(int (*unload)(void*), void* handle) noexcept;

// Around calls that fail in a process with threads.
bool pause_watching() noexcept;
void resume_watching() noexcept;

}  // namespace memvigil
