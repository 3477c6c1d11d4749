#include "own_exports.h"

#include <link.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdint>

// Set by the linker: this library's first byte.
extern "C" __attribute__((visibility("hidden")))
const Elf64_Ehdr __ehdr_start;  // NOLINT(bugprone-reserved-identifier)

namespace memvigil {
namespace {

// The loader makes these addresses absolute, except where the dynamic section is read-only.
uintptr_t dynamic_address(const Elf64_Dyn* dynamic, Elf64_Sxword tag, uintptr_t base) {
  while (dynamic->d_tag != tag && dynamic->d_tag != DT_NULL) ++dynamic;
  return dynamic->d_un.d_ptr < base ? base + dynamic->d_un.d_ptr : dynamic->d_un.d_ptr;
}

int is_linked_to_memvigil(dl_phdr_info* module, size_t /*size*/, void* /*unused*/) {
  for (const auto& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    const auto* entry = std::bit_cast<const Elf64_Dyn*>(module->dlpi_addr + segment.p_vaddr);
    const auto* strings = std::bit_cast<const char*>(dynamic_address(entry, DT_STRTAB, module->dlpi_addr));
    for (; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == DT_NEEDED &&
          std::string_view(strings + entry->d_un.d_val).starts_with("libmemvigil"))
        return 1;
    }
  }
  return 0;
}

}  // namespace

void withdraw_exports(std::span<const std::string_view> names) {
  if (dl_iterate_phdr(is_linked_to_memvigil, nullptr) != 0) return;
  // GNU ld puts the strings straight after the symbols, in the first segment.
  const auto base = std::bit_cast<uintptr_t>(&__ehdr_start);
  const auto* first_segment = std::bit_cast<const Elf64_Phdr*>(base + __ehdr_start.e_phoff);
  const uintptr_t symbols = dynamic_address(_DYNAMIC, DT_SYMTAB, base);
  const uintptr_t strings = dynamic_address(_DYNAMIC, DT_STRTAB, base);
  if (first_segment->p_type != PT_LOAD || strings < symbols || strings - base > first_segment->p_filesz)
    return;

  const int protection = PROT_READ | ((first_segment->p_flags & PF_X) != 0 ? PROT_EXEC : 0);
  if (mprotect(std::bit_cast<void*>(base), strings - base, protection | PROT_WRITE) != 0) return;
  for (Elf64_Sym& symbol :
       std::span(std::bit_cast<Elf64_Sym*>(symbols), (strings - symbols) / sizeof(Elf64_Sym))) {
    const std::string_view name = std::bit_cast<const char*>(strings + symbol.st_name);
    if (std::ranges::count(names, name) > 0) symbol.st_info = ELF64_ST_INFO(STB_LOCAL, STT_FUNC);
  }
  mprotect(std::bit_cast<void*>(base), strings - base, protection);
}

}  // namespace memvigil
