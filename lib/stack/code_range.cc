#include "stack/code_range.h"

#include <gnu/libc-version.h>
#include <link.h>

#include <algorithm>

extern "C" void* __tls_get_addr(void*);  // NOLINT(bugprone-reserved-identifier): a function of the loader's

namespace memvigil {
namespace {

constinit SystemCode known_system_code;

}  // namespace

CodeRange segment_around(uintptr_t address) {
  CodeRange range{address, address};
  const auto search = [](dl_phdr_info* info, size_t, void* argument) {
    auto& found = *static_cast<CodeRange*>(argument);
    for (const auto& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
      const uintptr_t start = info->dlpi_addr + segment.p_vaddr;
      if (segment.p_type == PT_LOAD && found.start - start < segment.p_memsz) {
        found = {start, start + segment.p_memsz};
        return 1;
      }
    }
    return 0;
  };
  if (address != 0) dl_iterate_phdr(search, &range);
  return range;
}

void find_system_code() {
  known_system_code = {segment_around(std::bit_cast<uintptr_t>(&__tls_get_addr)),
                       segment_around(std::bit_cast<uintptr_t>(&gnu_get_libc_version)),
                       segment_around(std::bit_cast<uintptr_t>(&find_system_code))};
}

const SystemCode& system_code() { return known_system_code; }

bool interrupts_glibc(std::span<const uintptr_t> frames, const SystemCode& code) {
  const auto in = [](const CodeRange& range) {
    return [&range](uintptr_t address) { return range.holds(address); };
  };
  if (std::ranges::any_of(frames, in(code.loader))) return true;
  // Plain calls such as strdup() are no interruption, and nor is the start of a program or a thread.
  constexpr ptrdiff_t kStartUpFrames = 3;
  const auto caller = std::ranges::find_if_not(frames, in(code.own));
  const auto job = std::find_if_not(caller, frames.end(), in(code.libc));
  if (job == frames.end()) return true;
  return frames.end() - job > kStartUpFrames &&
         std::any_of(job, frames.end() - kStartUpFrames, in(code.libc));
}

}  // namespace memvigil
