#include "stack/code_range.h"

#include <gnu/libc-version.h>
#include <link.h>
#include <sys/auxv.h>

#include <algorithm>
#include <string_view>

extern "C" void* __tls_get_addr(void*);  // a function of the loader's

namespace memvigil {
namespace {

constinit SystemCode known_system_code;

// A handler returns to a call of rt_sigreturn. On aarch64 that is in the vDSO, where nothing else returns to.
bool returns_from_signal(uintptr_t address, const CodeRange& code) {
#ifdef __x86_64__
  constexpr std::string_view kCall("\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9);  // mov $15, %rax; syscall
  return code.holds(address) && code.holds(address + kCall.size()) &&
         std::string_view(std::bit_cast<const char*>(address), kCall.size()) == kCall;
#else
  return code.holds(address);
#endif
}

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
#ifdef __x86_64__
  known_system_code.signal_return = known_system_code.libc;
#else
  known_system_code.signal_return = segment_around(getauxval(AT_SYSINFO_EHDR));
#endif
}

const SystemCode& system_code() { return known_system_code; }

bool interrupts_glibc(std::span<const uintptr_t> frames, const SystemCode& code) {
  return std::ranges::all_of(frames, [&](uintptr_t address) { return code.own.holds(address); }) ||
         std::ranges::any_of(frames, [&](uintptr_t address) {
           return code.loader.holds(address) || returns_from_signal(address, code.signal_return);
         });
}

}  // namespace memvigil
