// What makes descriptors and threads. A hook only jumps on, unless its count has been seen to rise.
// Compiled without exceptions: a thread that is cancelled unwinds through these frames with the job's
// runtime.
#include "items.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <span>

#include "device/loader.h"
#include "intake/child_environment.h"
#include "intake/item_events.h"
#include "item_symbols.h"

namespace memvigil {
namespace {

// Each function takes at most four integers or pointers. Both processors pass those in the same registers,
// variadic or not, so one signature serves all.
using Word = uintptr_t;
using Arguments = std::array<Word, 4>;
using Function = Word (*)(Word, Word, Word, Word, ...);
using Finder = void (*)(Word result, const Arguments& arguments);

void returned(Word result, const Arguments& /*arguments*/) { after_open(static_cast<int>(result)); }

void duplicated(Word result, const Arguments& arguments) {
  const auto command = static_cast<int>(arguments[1]);
  if (command == F_DUPFD || command == F_DUPFD_CLOEXEC) returned(result, arguments);
}

template <size_t kArgument>
void pair_in(Word result, const Arguments& arguments) {
  if (static_cast<int>(result) != 0) return;
  for (const int descriptor : std::span(std::bit_cast<const int*>(arguments[kArgument]), 2))
    after_open(descriptor);
}

void received(Word result, const Arguments& arguments) {
  if (static_cast<ssize_t>(result) < 0) return;
  auto* message = std::bit_cast<msghdr*>(arguments[1]);
  for (cmsghdr* part = CMSG_FIRSTHDR(message); part != nullptr; part = CMSG_NXTHDR(message, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS || part->cmsg_len < CMSG_LEN(0))
      continue;
    const size_t count = (part->cmsg_len - CMSG_LEN(0)) / sizeof(int);
    for (const int descriptor : std::span(reinterpret_cast<const int*>(CMSG_DATA(part)), count))
      after_open(descriptor);
  }
}

void in_stream(Word result, const Arguments& /*arguments*/) {
  if (result != 0) after_open(fileno_unlocked(std::bit_cast<FILE*>(result)));
}

void in_directory(Word result, const Arguments& /*arguments*/) {
  if (result != 0) after_open(dirfd(std::bit_cast<DIR*>(result)));
}

void started_thread(Word result, const Arguments& arguments) {
  if (static_cast<int>(result) == 0) after_thread_start(std::bit_cast<const void*>(arguments[0]));
}

struct NextItemFunction {
  const char* name;
  std::atomic<Function> function = nullptr;

  [[gnu::noinline]] Function find() {
    const int saved_errno = errno;
    function = reinterpret_cast<Function>(device::find_next(name));
    errno = saved_errno;
    return function;
  }
};

// Another library's constructor may call a hook before memvigil's has run.
[[gnu::noinline]] Word call_and_tell(NextItemFunction& next, Finder finder, Word a, Word b, Word c, Word d) {
  const Function known = next.function;
  const Word result = (known != nullptr ? known : next.find())(a, b, c, d);
  if (known != nullptr) finder(result, {a, b, c, d});
  return result;
}

#define MEMVIGIL_DECLARE(name, finder) constinit NextItemFunction next_##name{#name};
MEMVIGIL_ITEM_SYMBOLS(MEMVIGIL_DECLARE)

}  // namespace

void find_item_functions() {
#define MEMVIGIL_FIND(name, finder) next_##name.find();
  MEMVIGIL_ITEM_SYMBOLS(MEMVIGIL_FIND)
}

// The label gives the symbol its name, past glibc's own declarations.
#define MEMVIGIL_DEFINE(name, finder)                                                                    \
  extern "C" __attribute__((visibility("default"))) Word hook_##name(Word, Word, Word, Word) asm(#name); \
  Word hook_##name(Word a, Word b, Word c, Word d) {                                                     \
    constexpr Domain kDomain =                                                                           \
        std::string_view(#name) == "pthread_create" ? Domain::threads() : Domain::descriptors();         \
    if constexpr (std::string_view(#name) == "popen") adapt_own_environment();                           \
    const Function known = next_##name.function.load(std::memory_order_relaxed);                         \
    if (known != nullptr && !records_items(kDomain)) [[likely]]                                          \
      return known(a, b, c, d);                                                                          \
    return call_and_tell(next_##name, finder, a, b, c, d);                                               \
  }
MEMVIGIL_ITEM_SYMBOLS(MEMVIGIL_DEFINE)

}  // namespace memvigil
