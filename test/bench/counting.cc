// Preloaded under valgrind by instructions.py. It lets a script start and stop the count, and it slows
// memvigil's clocks and timeouts as much as valgrind slows the job, so that the work that memvigil does
// by the clock keeps its true share.
#include <dlfcn.h>
#include <link.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <valgrind/valgrind.h>

#include <array>
#include <bit>
#include <cstdarg>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <span>

namespace {

constexpr int64_t kSecond = 1'000'000'000;

bool is_in_memvigil(const void* address) {
  static const std::array<uintptr_t, 2> code = [] {
    std::array<uintptr_t, 2> range{};
    const auto look = [](dl_phdr_info* module, size_t, void* found) {
      if (std::strstr(module->dlpi_name, "libmemvigil") == nullptr) return 0;
      for (const auto& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
        if ((segment.p_flags & PF_X) != 0)
          *static_cast<decltype(range)*>(found) = {module->dlpi_addr + segment.p_vaddr, segment.p_memsz};
      }
      return 1;
    };
    dl_iterate_phdr(look, &range);
    return range;
  }();
  return std::bit_cast<uintptr_t>(address) - code[0] < code[1];
}

int64_t slowdown() {
  static const int64_t factor = std::atol(std::getenv("COUNTING_SLOWDOWN"));  // NOLINT(concurrency-mt-unsafe)
  return factor;
}

int64_t nanoseconds(const timespec& time) { return time.tv_sec * kSecond + time.tv_nsec; }
timespec from_nanoseconds(int64_t count) { return {count / kSecond, count % kSecond}; }

}  // namespace

extern "C" {

// Cachegrind's two requests, for which older headers have no names.
void start_counting() { VALGRIND_DO_CLIENT_REQUEST_STMT(VG_USERREQ_TOOL_BASE('C', 'G'), 0, 0, 0, 0, 0); }
void stop_counting() { VALGRIND_DO_CLIENT_REQUEST_STMT(VG_USERREQ_TOOL_BASE('C', 'G') + 1, 0, 0, 0, 0, 0); }

int clock_gettime(clockid_t clock, timespec* time) noexcept {
  static const auto next = reinterpret_cast<decltype(&clock_gettime)>(dlsym(RTLD_NEXT, "clock_gettime"));
  const int result = next(clock, time);
  if (clock != CLOCK_REALTIME && is_in_memvigil(__builtin_return_address(0)))
    *time = from_nanoseconds(nanoseconds(*time) / slowdown());
  return result;
}

long syscall(long number, ...) noexcept {
  static const auto next = reinterpret_cast<decltype(&syscall)>(dlsym(RTLD_NEXT, "syscall"));
  std::array<long, 6> words{};
  va_list rest;
  va_start(rest, number);
  for (long& word : words) word = va_arg(rest, long);  // NOLINT(clang-analyzer-valist.Uninitialized)
  va_end(rest);
  timespec timeout{};
  const bool waits = number == SYS_futex && static_cast<int>(words[1]) == FUTEX_WAIT_PRIVATE;
  if (waits && is_in_memvigil(__builtin_return_address(0))) {
    timeout = from_nanoseconds(nanoseconds(*std::bit_cast<const timespec*>(words[3])) * slowdown());
    words[3] = std::bit_cast<long>(&timeout);
  }
  return next(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
}
