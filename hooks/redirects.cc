// Tells a redirected stderr, where alerts should follow, from one that was closed and its number reused.
#include <unistd.h>

#include <cstdio>

#include "intake/process_events.h"
#include "next.h"

using namespace memvigil;  // NOLINT(google-build-using-namespace): the hooks themselves are global

MEMVIGIL_HOOK int dup2(int from, int to) noexcept {
  next_is_ready();
  const int result = next.dup2(from, to);
  on_redirect(result);
  return result;
}

MEMVIGIL_HOOK int dup3(int from, int to, int flags) noexcept {
  next_is_ready();
  const int result = next.dup3(from, to, flags);
  on_redirect(result);
  return result;
}

MEMVIGIL_HOOK FILE* freopen(const char* path, const char* mode, FILE* stream) {
  next_is_ready();
  FILE* result = next.freopen(path, mode, stream);
  if (result == stderr) on_redirect(STDERR_FILENO);
  return result;
}

MEMVIGIL_HOOK FILE* freopen64(const char* path, const char* mode, FILE* stream)
    __attribute__((alias("freopen")));
