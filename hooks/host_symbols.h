#pragma once

// The C functions that are interposed on the host. The table of next definitions and the library's export
// list are both made from this list.
#define MEMVIGIL_HOST_SYMBOLS(X)                                                                  \
  X(malloc, void*, size_t)                                                                        \
  X(calloc, void*, size_t, size_t)                                                                \
  X(realloc, void*, void*, size_t)                                                                \
  X(free, void, void*)                                                                            \
  X(posix_memalign, int, void**, size_t, size_t)                                                  \
  X(aligned_alloc, void*, size_t, size_t)                                                         \
  X(memalign, void*, size_t, size_t)                                                              \
  X(valloc, void*, size_t)                                                                        \
  X(pvalloc, void*, size_t)                                                                       \
  X(mmap, void*, void*, size_t, int, int, int, off_t)                                             \
  X(munmap, int, void*, size_t)                                                                   \
  X(mremap, void*, void*, size_t, size_t, int, ...)                                               \
  X(dlclose, int, void*)                                                                          \
  X(dup2, int, int, int)                                                                          \
  X(dup3, int, int, int, int)                                                                     \
  X(freopen, FILE*, const char*, const char*, FILE*)                                              \
  X(unshare, int, int)                                                                            \
  X(setns, int, int, int)                                                                         \
  X(prctl, int, int, ...)                                                                         \
  X(syscall, long, long, ...)                                                                     \
  X(chroot, int, const char*)                                                                     \
  X(pivot_root, int, const char*, const char*)                                                    \
  X(setuid, int, uid_t)                                                                           \
  X(setreuid, int, uid_t, uid_t)                                                                  \
  X(setresuid, int, uid_t, uid_t, uid_t)                                                          \
  X(execve, int, const char*, char* const*, char* const*)                                         \
  X(execvpe, int, const char*, char* const*, char* const*)                                        \
  X(fexecve, int, int, char* const*, char* const*)                                                \
  X(execv, int, const char*, char* const*)                                                        \
  X(system, int, const char*)                                                                     \
  X(execvp, int, const char*, char* const*)                                                       \
  X(posix_spawn, int, pid_t*, const char*, const void*, const void*, char* const*, char* const*)  \
  X(posix_spawnp, int, pid_t*, const char*, const void*, const void*, char* const*, char* const*) \
  X(kill, int, pid_t, int)                                                                        \
  X(killpg, int, pid_t, int)                                                                      \
  X(waitpid, pid_t, pid_t, int*, int)                                                             \
  X(wait4, pid_t, pid_t, int*, int, void*)                                                        \
  X(abort, void, void)                                                                            \
  X(_exit, void, int)

// Other names for the above, which need no next definition of their own.
#define MEMVIGIL_HOST_ALIASES(X) \
  X(reallocarray)                \
  X(free_sized)                  \
  X(free_aligned_sized)          \
  X(mmap64)                      \
  X(freopen64)                   \
  X(execl)                       \
  X(execlp)                      \
  X(execle)                      \
  X(_Exit)

// Every operator new by mangled name, with whether it takes an alignment and whether it may throw.
#define MEMVIGIL_NEW_SYMBOLS(X)                      \
  X(_Znwm, false, true)                              \
  X(_Znam, false, true)                              \
  X(_ZnwmRKSt9nothrow_t, false, false)               \
  X(_ZnamRKSt9nothrow_t, false, false)               \
  X(_ZnwmSt11align_val_t, true, true)                \
  X(_ZnamSt11align_val_t, true, true)                \
  X(_ZnwmSt11align_val_tRKSt9nothrow_t, true, false) \
  X(_ZnamSt11align_val_tRKSt9nothrow_t, true, false)

#define MEMVIGIL_DELETE_SYMBOLS(X)       \
  X(_ZdlPv)                              \
  X(_ZdaPv)                              \
  X(_ZdlPvm)                             \
  X(_ZdaPvm)                             \
  X(_ZdlPvRKSt9nothrow_t)                \
  X(_ZdaPvRKSt9nothrow_t)                \
  X(_ZdlPvSt11align_val_t)               \
  X(_ZdaPvSt11align_val_t)               \
  X(_ZdlPvmSt11align_val_t)              \
  X(_ZdaPvmSt11align_val_t)              \
  X(_ZdlPvSt11align_val_tRKSt9nothrow_t) \
  X(_ZdaPvSt11align_val_tRKSt9nothrow_t)
