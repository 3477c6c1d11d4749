#include "own_exports.h"

#include <sys/mman.h>

#include <bit>
#include <cstdint>

#include "loaded_module.h"

namespace memvigil {
namespace {

int is_linked_to_memvigil(dl_phdr_info* module, size_t /*size*/, void* /*unused*/) {
  return needs_library(LoadedModule(*module).map(), "libmemvigil") ? 1 : 0;
}

}  // namespace

bool withdraw_exports(bool (*is_chosen)(std::string_view)) {
  return dl_iterate_phdr(is_linked_to_memvigil, nullptr) == 0 && withdraw_exports_even_if_linked(is_chosen);
}

bool withdraw_exports_even_if_linked(bool (*is_chosen)(std::string_view)) {
  // GNU ld puts the strings straight after the symbols, in the first segment.
  const link_map own = *LoadedModule::own().map();
  const uintptr_t base = own.l_addr;
  const auto* first_segment =
      std::bit_cast<const Elf64_Phdr*>(base + std::bit_cast<const Elf64_Ehdr*>(base)->e_phoff);
  const auto symbols = std::bit_cast<uintptr_t>(dynamic_table(&own, DT_SYMTAB));
  const auto strings = std::bit_cast<uintptr_t>(dynamic_table(&own, DT_STRTAB));
  if (first_segment->p_type != PT_LOAD || strings < symbols || strings - base > first_segment->p_filesz)
    return false;

  const int protection = PROT_READ | ((first_segment->p_flags & PF_X) != 0 ? PROT_EXEC : 0);
  if (mprotect(std::bit_cast<void*>(base), strings - base, protection | PROT_WRITE) != 0) return false;
  for (Elf64_Sym& symbol :
       std::span(std::bit_cast<Elf64_Sym*>(symbols), (strings - symbols) / sizeof(Elf64_Sym))) {
    if (symbol.st_shndx != SHN_UNDEF && is_chosen(std::bit_cast<const char*>(strings + symbol.st_name)))
      symbol.st_info = ELF64_ST_INFO(STB_LOCAL, STT_FUNC);
  }
  mprotect(std::bit_cast<void*>(base), strings - base, protection);
  return true;
}

void* own_export(const char* name) { return defined_in(LoadedModule::own().map(), name); }

}  // namespace memvigil
