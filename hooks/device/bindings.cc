// Keeps the exported hooks from changing what a module's references mean. Left alone, a weak reference
// to cudaMalloc would find one on a machine without CUDA, and a library that brings its own runtime would
// be sent to another's. So each module's references to hooked symbols are checked before its constructors.
//
// The moment comes from __gmon_start__, a profiling hook that every module's _init calls if it exists.
// Wrapping dlopen instead would lose the caller's RUNPATH.

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <string_view>

#include "base/reentry.h"
#include "device/hooked.h"
#include "device/loader.h"

namespace memvigil::device {
namespace {

#if defined(__x86_64__)
constexpr std::array<uint64_t, 3> kAddressRelocations{R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_X86_64_64};
#else
constexpr std::array<uint64_t, 3> kAddressRelocations{R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT,
                                                      R_AARCH64_ABS64};
#endif

constexpr std::array<std::string_view, 3> kKnownRuntimes{"libcudart.so.11.0", "libcudart.so.12",
                                                         "libcudart.so.13"};

template <typename T>
const T* at_offset(const void* base, size_t offset) {
  return reinterpret_cast<const T*>(static_cast<const char*>(base) + offset);
}

class LoadedModule {
 public:
  // The module whose code holds `address`. Unlike dladdr, this reads no symbol table.
  explicit LoadedModule(const void* address) : inside_(reinterpret_cast<ElfW(Addr)>(address)) {
    dl_iterate_phdr(match, this);
    symbols_ = table<ElfW(Sym)>(DT_SYMTAB);
    names_ = table<char>(DT_STRTAB);
  }

  void check_references() const {
    if (symbols_ == nullptr || names_ == nullptr) return;
    const std::span all(table<ElfW(Rela)>(DT_RELA), dynamic_value(&map_, DT_RELASZ) / sizeof(ElfW(Rela)));
    for (const ElfW(Rela) & reference : all.subspan(dynamic_value(&map_, DT_RELACOUNT))) check(reference);
    const std::span calls(table<ElfW(Rela)>(DT_JMPREL),
                          dynamic_value(&map_, DT_PLTRELSZ) / sizeof(ElfW(Rela)));
    for (const ElfW(Rela) & reference : calls) check(reference);
  }

 private:
  static int match(dl_phdr_info* info, size_t, void* self) {
    LoadedModule& module = *static_cast<LoadedModule*>(self);
    module.map_.l_addr = info->dlpi_addr;
    module.segments_ = {info->dlpi_phdr, info->dlpi_phnum};
    if (module.segment_at(module.inside_, PT_LOAD) == nullptr) return 0;
    module.map_.l_name = const_cast<char*>(info->dlpi_name);
    for (const ElfW(Phdr) & segment : module.segments_) {
      if (segment.p_type != PT_DYNAMIC) continue;
      module.map_.l_ld = std::bit_cast<ElfW(Dyn)*>(info->dlpi_addr + segment.p_vaddr);
    }
    return 1;
  }

  template <typename T>
  const T* table(ElfW(Sxword) tag) const {
    return static_cast<const T*>(dynamic_table(&map_, tag));
  }

  const ElfW(Phdr) * segment_at(ElfW(Addr) address, ElfW(Word) type) const {
    for (const ElfW(Phdr) & segment : segments_) {
      if (segment.p_type == type && address - map_.l_addr - segment.p_vaddr < segment.p_memsz)
        return &segment;
    }
    return nullptr;
  }

  const char* version_needed(size_t symbol) const {
    const auto* versions = table<ElfW(Versym)>(DT_VERSYM);
    const auto* file = table<ElfW(Verneed)>(DT_VERNEED);
    if (versions == nullptr || file == nullptr) return nullptr;
    for (size_t files = dynamic_value(&map_, DT_VERNEEDNUM); files > 0; --files) {
      const auto* version = at_offset<ElfW(Vernaux)>(file, file->vn_aux);
      for (int left = file->vn_cnt; left > 0; --left) {
        if (version->vna_other == versions[symbol]) return names_ + version->vna_name;
        version = at_offset<ElfW(Vernaux)>(version, version->vna_next);
      }
      file = at_offset<ElfW(Verneed)>(file, file->vn_next);
    }
    return nullptr;
  }

  void check(const ElfW(Rela) & reference) const {
    const size_t index = ELF64_R_SYM(reference.r_info);
    const char* name = names_ + symbols_[index].st_name;
    const std::optional<Symbol> symbol = symbol_named(name);
    if (!symbol || reference.r_addend != 0) return;
    if (std::ranges::count(kAddressRelocations, ELF64_R_TYPE(reference.r_info)) == 0) return;
    void** slot = std::bit_cast<void**>(map_.l_addr + reference.r_offset);
    const bool is_call = ELF64_R_TYPE(reference.r_info) == kAddressRelocations[0];
    if (!reaches_export(*slot, name, is_call)) return;

    const char* version = version_needed(index);
    void* definition = find_global(name, version);
    if (definition == nullptr) definition = find_local(&map_, name, version);
    if (definition == nullptr) {
      // The module that loaded this one may bring a definition, which the export finds when called.
      const bool weak = ELF64_ST_BIND(symbols_[index].st_info) == STB_WEAK;
      if (weak && !is_call && (!is_dependency(&map_) || find_anywhere(name) == nullptr))
        rebind(slot, nullptr);
    } else if (version != nullptr && std::ranges::count(kKnownRuntimes, version) == 0) {
      rebind(slot, definition);
    } else if (!export_forwards_to(*symbol, definition)) {
      rebind(slot, hook_for(*symbol, definition));
    }
  }

  // A call that is not bound yet points into its own module.
  bool reaches_export(void* target, const char* name, bool is_call) const {
    const bool unbound = is_call && segment_at(reinterpret_cast<ElfW(Addr)>(target), PT_LOAD) != nullptr &&
                         target != defined_in(&map_, name);
    return is_own(unbound ? glibc_dlsym()(RTLD_DEFAULT, name) : target);
  }

  void rebind(void** slot, void* target) const {
    const auto address = reinterpret_cast<ElfW(Addr)>(slot);
    const ElfW(Phdr)* loaded = segment_at(address, PT_LOAD);
    if (loaded == nullptr || (loaded->p_flags & PF_W) == 0) return;
    const auto page_size = static_cast<ElfW(Addr)>(getpagesize());
    const ElfW(Addr) page = address & -page_size;
    // The loader seals RELRO up to its last whole page.
    const ElfW(Phdr)* relro = segment_at(page + page_size - 1, PT_GNU_RELRO);
    void* start = std::bit_cast<void*>(page);
    if (relro != nullptr && mprotect(start, page_size, PROT_READ | PROT_WRITE) != 0) return;
    *slot = target;
    if (relro != nullptr) mprotect(start, page_size, PROT_READ);
  }

  ElfW(Addr) inside_;
  link_map map_{};  // the public fields alone
  std::span<const ElfW(Phdr)> segments_;
  const ElfW(Sym) * symbols_ = nullptr;
  const char* names_ = nullptr;
};

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" __attribute__((visibility("default"))) void __gmon_start__() {
  const ReentryGuard guard;
  LoadedModule(__builtin_return_address(0)).check_references();
}

}  // namespace memvigil::device
