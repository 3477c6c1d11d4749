#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstdarg>

#include "base/arena.h"
#include "intake/mapping_events.h"
#include "next.h"

namespace memvigil {
namespace {

void* hooked_mmap(const void* caller, void* hint, size_t size, int protection, int flags, int descriptor,
                  off_t offset) {
  if (!next_is_ready()) return arena::map_unhooked(hint, size, protection, flags, descriptor, offset);
  if (is_allocator_code(caller)) return next.mmap(hint, size, protection, flags, descriptor, offset);
  const MapRequest request{size, protection, flags, descriptor, is_interpreter_code(caller)};
  if (refuses_map(request)) {
    errno = ENOMEM;
    return MAP_FAILED;
  }
  const bool reported = before_map(request);
  void* start = next.mmap(hint, size, protection, flags, descriptor, offset);
  after_map(request, start, reported);
  return start;
}

}  // namespace
}  // namespace memvigil

using namespace memvigil;  // NOLINT(google-build-using-namespace): the hooks themselves are global

MEMVIGIL_HOOK void* mmap(void* hint, size_t size, int protection, int flags, int descriptor,
                         off_t offset) noexcept {
  return hooked_mmap(__builtin_return_address(0), hint, size, protection, flags, descriptor, offset);
}

MEMVIGIL_HOOK void* mmap64(void* hint, size_t size, int protection, int flags, int descriptor,
                           off_t offset) noexcept __attribute__((alias("mmap")));

MEMVIGIL_HOOK int munmap(void* start, size_t size) noexcept {
  if (!next_is_ready()) return arena::unmap_unhooked(start, size);
  // Afterwards, the address may already be another thread's.
  if (!is_allocator_code(__builtin_return_address(0))) before_unmap(start, size);
  return next.munmap(start, size);
}

MEMVIGIL_HOOK void* mremap(void* start, size_t size, size_t new_size, int flags, ...) noexcept {
  va_list rest;
  va_start(rest, flags);
  void* target = (flags & ~MREMAP_MAYMOVE) != 0 ? va_arg(rest, void*) : nullptr;
  va_end(rest);
  if (!next_is_ready())
    return std::bit_cast<void*>(syscall(SYS_mremap, start, size, new_size, flags, target));
  const auto charge =
      is_allocator_code(__builtin_return_address(0)) ? std::nullopt : before_remap(start, size, new_size);
  const bool commits_more = charge && charge->weight > 0 && new_size > size;
  const bool refused = commits_more && refuses_map({new_size, PROT_WRITE, MAP_ANONYMOUS});
  if (refused) errno = ENOMEM;
  void* moved = refused ? MAP_FAILED : next.mremap(start, size, new_size, flags, target);
  if (charge)
    after_remap(*charge, moved == MAP_FAILED ? start : moved, moved == MAP_FAILED ? size : new_size);
  return moved;
}
