#include "loaded_module.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <mutex>

#include "base/fork_reset.h"
#include "base/sync.h"
#include "base/text.h"
#include "raw_syscall.h"

// Set by the linker: this library's first byte.
extern "C" __attribute__((visibility("hidden"))) const Elf64_Ehdr __ehdr_start;

namespace memvigil {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kCallRelocation = R_X86_64_JUMP_SLOT;
constexpr uint64_t kTableRelocation = R_X86_64_GLOB_DAT;
constexpr uint64_t kDataRelocation = R_X86_64_64;
#else
constexpr uint64_t kCallRelocation = R_AARCH64_JUMP_SLOT;
constexpr uint64_t kTableRelocation = R_AARCH64_GLOB_DAT;
constexpr uint64_t kDataRelocation = R_AARCH64_ABS64;
#endif

// Else one thread could seal a page under another's write.
constinit Mutex unsealing_mutex;
[[gnu::init_priority(ForkReset::kPriority)]] const ForkReset unsealing_reset([] {
  unsealing_mutex.reset_after_fork();
});

template <typename T>
const T* at_offset(const void* base, size_t offset) {
  return reinterpret_cast<const T*>(static_cast<const char*>(base) + offset);
}

template <typename T>
const T* table_of(const link_map& module, ElfW(Sxword) tag) {
  return static_cast<const T*>(dynamic_table(&module, tag));
}

uint32_t gnu_hash(const char* name) {
  uint32_t hash = 5381;
  for (; *name != '\0'; ++name) hash = hash * 33 + static_cast<unsigned char>(*name);
  return hash;
}

void* address_if_named(const link_map& module, uint32_t index, const char* name) {
  constexpr ElfW(Versym) kOldVersion = 0x8000;
  const ElfW(Sym)& symbol = table_of<ElfW(Sym)>(module, DT_SYMTAB)[index];
  const char* own_name = table_of<char>(module, DT_STRTAB) + symbol.st_name;
  if (symbol.st_shndx == SHN_UNDEF || !text_begins_with(own_name, name) || !text_begins_with(name, own_name))
    return nullptr;
  const auto* versions = table_of<ElfW(Versym)>(module, DT_VERSYM);
  if (versions != nullptr && (versions[index] & kOldVersion) != 0) return nullptr;
  const ElfW(Addr) address = module.l_addr + symbol.st_value;
  // With no capabilities named, aarch64's choosers give their plainest function.
  if (ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC) return std::bit_cast<void* (*)(uint64_t)>(address)(0);
  return std::bit_cast<void*>(address);
}

}  // namespace

size_t dynamic_value(const link_map* module, ElfW(Sxword) tag) {
  for (const ElfW(Dyn)* entry = module->l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

const void* dynamic_table(const link_map* module, ElfW(Sxword) tag) {
  const ElfW(Addr) address = dynamic_value(module, tag);
  if (address == 0) return nullptr;
  // The loader relocates some entries in place, and leaves others as offsets.
  // gVisor's vDSO is linked at a very high address, so the right one is that nearer to the dynamic section.
  const auto distance = [&](ElfW(Addr) candidate) {
    const auto section = std::bit_cast<ElfW(Addr)>(module->l_ld);
    return candidate > section ? candidate - section : section - candidate;
  };
  const ElfW(Addr) moved = address + module->l_addr;
  return std::bit_cast<const void*>(distance(moved) < distance(address) ? moved : address);
}

bool text_begins_with(const char* text, const char* start) {
  for (; *start != '\0'; ++text, ++start) {
    if (*text != *start) return false;
  }
  return true;
}

void* defined_in(const link_map* module, const char* name) {
  const auto* header = table_of<uint32_t>(*module, DT_GNU_HASH);
  if (header == nullptr) {
    const auto* old_header = table_of<uint32_t>(*module, DT_HASH);
    for (uint32_t index = 1; old_header != nullptr && index < old_header[1]; ++index) {
      if (void* found = address_if_named(*module, index, name)) return found;
    }
    return nullptr;
  }
  if (header[0] == 0) return nullptr;
  const uint32_t* buckets = header + 4 + header[2] * (sizeof(ElfW(Addr)) / sizeof(uint32_t));
  const uint32_t* chains = buckets + header[0];
  const uint32_t hash = gnu_hash(name);
  for (uint32_t index = buckets[hash % header[0]]; index != 0; ++index) {
    const uint32_t link = chains[index - header[1]];
    if (void* found = (link | 1) == (hash | 1) ? address_if_named(*module, index, name) : nullptr)
      return found;
    if ((link & 1) != 0) break;
  }
  return nullptr;
}

bool needs_library(const link_map* module, std::string_view name_start) {
  const auto* names = table_of<char>(*module, DT_STRTAB);
  for (const ElfW(Dyn)* entry = module->l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_NEEDED && base_name(names + entry->d_un.d_val).starts_with(name_start))
      return true;
  }
  return false;
}

LoadedModule::LoadedModule(const dl_phdr_info& info) : segments_(info.dlpi_phdr, info.dlpi_phnum) {
  map_.l_addr = info.dlpi_addr;
  map_.l_name = const_cast<char*>(info.dlpi_name);
  for (const ElfW(Phdr) & segment : segments_) {
    if (segment.p_type == PT_DYNAMIC) map_.l_ld = std::bit_cast<ElfW(Dyn)*>(info.dlpi_addr + segment.p_vaddr);
  }
  symbols_ = table_of<ElfW(Sym)>(map_, DT_SYMTAB);
  names_ = table_of<char>(map_, DT_STRTAB);
}

LoadedModule LoadedModule::own() {
  return LoadedModule({.dlpi_addr = std::bit_cast<ElfW(Addr)>(&__ehdr_start),
                       .dlpi_name = "",
                       .dlpi_phdr = at_offset<ElfW(Phdr)>(&__ehdr_start, __ehdr_start.e_phoff),
                       .dlpi_phnum = __ehdr_start.e_phnum});
}

LoadedModule LoadedModule::around(const void* address) {
  std::pair<const void*, LoadedModule> search{address, LoadedModule()};
  const auto match = [](dl_phdr_info* info, size_t, void* argument) {
    auto& [inside, found] = *static_cast<decltype(search)*>(argument);
    LoadedModule bare;
    bare.map_.l_addr = info->dlpi_addr;
    bare.segments_ = {info->dlpi_phdr, info->dlpi_phnum};
    if (!bare.holds(inside)) return 0;
    found = LoadedModule(*info);
    return 1;
  };
  dl_iterate_phdr(match, &search);
  return search.second;
}

std::vector<LoadedModule> LoadedModule::all() {
  std::vector<LoadedModule> modules;
  const auto add = [](dl_phdr_info* info, size_t, void* list) noexcept {
    try {
      static_cast<std::vector<LoadedModule>*>(list)->emplace_back(*info);
      return 0;
    } catch (const std::bad_alloc&) {
      return 1;
    }
  };
  if (dl_iterate_phdr(add, &modules) != 0) throw std::bad_alloc();
  return modules;
}

std::span<const ElfW(Rela)> LoadedModule::data_relocations() const {
  const std::span all(table_of<ElfW(Rela)>(map_, DT_RELA),
                      dynamic_value(&map_, DT_RELASZ) / sizeof(ElfW(Rela)));
  return all.subspan(dynamic_value(&map_, DT_RELACOUNT));
}

std::span<const ElfW(Rela)> LoadedModule::call_relocations() const {
  return {table_of<ElfW(Rela)>(map_, DT_JMPREL), dynamic_value(&map_, DT_PLTRELSZ) / sizeof(ElfW(Rela))};
}

Reference LoadedModule::reference_of(const ElfW(Rela) & relocation) const {
  const uint64_t type = ELF64_R_TYPE(relocation.r_info);
  const bool is_address = type == kCallRelocation || type == kTableRelocation || type == kDataRelocation;
  if (!is_address || relocation.r_addend != 0 || symbols_ == nullptr || names_ == nullptr) return {};
  const size_t symbol = ELF64_R_SYM(relocation.r_info);
  return {names_ + symbols_[symbol].st_name, std::bit_cast<void**>(map_.l_addr + relocation.r_offset), symbol,
          type == kCallRelocation, ELF64_ST_BIND(symbols_[symbol].st_info) == STB_WEAK};
}

const ElfW(Phdr) * LoadedModule::segment_at(const void* address, ElfW(Word) type) const {
  const ElfW(Addr) offset = std::bit_cast<ElfW(Addr)>(address) - map_.l_addr;
  for (const ElfW(Phdr) & segment : segments_) {
    if (segment.p_type == type && offset - segment.p_vaddr < segment.p_memsz) return &segment;
  }
  return nullptr;
}

const char* LoadedModule::version_needed(const Reference& reference) const {
  const auto* versions = table_of<ElfW(Versym)>(map_, DT_VERSYM);
  const auto* file = table_of<ElfW(Verneed)>(map_, DT_VERNEED);
  if (versions == nullptr || file == nullptr) return nullptr;
  for (size_t files = dynamic_value(&map_, DT_VERNEEDNUM); files > 0; --files) {
    const auto* version = at_offset<ElfW(Vernaux)>(file, file->vn_aux);
    for (int left = file->vn_cnt; left > 0; --left) {
      if (version->vna_other == versions[reference.symbol]) return names_ + version->vna_name;
      version = at_offset<ElfW(Vernaux)>(version, version->vna_next);
    }
    file = at_offset<ElfW(Verneed)>(file, file->vn_next);
  }
  return nullptr;
}

bool LoadedModule::is_unbound(const Reference& reference) const {
  void* target = *reference.slot;
  return reference.is_call && holds(target) && target != defined_in(&map_, reference.name);
}

void LoadedModule::rebind(const Reference& reference, void* target) const {
  const ElfW(Phdr)* loaded = segment_at(reference.slot, PT_LOAD);
  const auto address = std::bit_cast<ElfW(Addr)>(reference.slot);
  if (loaded == nullptr || (loaded->p_flags & PF_W) == 0 || address % alignof(void*) != 0) return;
  const auto page_size = static_cast<ElfW(Addr)>(getpagesize());
  char* page = std::bit_cast<char*>(address & -page_size);
  // The loader seals RELRO up to its last whole page.
  const bool is_sealed = segment_at(page + page_size - 1, PT_GNU_RELRO) != nullptr;
  const auto protect = [&](int rights) {
    return raw_syscall(SYS_mprotect, std::bit_cast<long>(page), static_cast<long>(page_size), rights) == 0;
  };
  const std::lock_guard lock(unsealing_mutex);
  if (is_sealed && !protect(PROT_READ | PROT_WRITE)) return;
  std::atomic_ref(*reference.slot).store(target, std::memory_order_release);
  if (is_sealed) protect(PROT_READ);
}

}  // namespace memvigil
