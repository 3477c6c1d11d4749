#include "device/loader.h"

#include <dlfcn.h>

#include <atomic>
#include <bit>

#include "base/text.h"

namespace memvigil::device {
namespace {

// Every glibc of the architecture has this version. A failed dlvsym allocates, so none other is tried.
#if defined(__x86_64__)
constexpr const char* kFirstGlibcVersion = "GLIBC_2.2.5";
#elif defined(__aarch64__)
constexpr const char* kFirstGlibcVersion = "GLIBC_2.17";
#else
#error "memvigil supports x86-64 and aarch64"
#endif

// No lock: the first malloc of the process comes through here, and may do so twice over.
template <typename Find>
Dlsym remembered(std::atomic<Dlsym>& known, Find find) {
  if (known.load(std::memory_order_relaxed) == nullptr) {
    known.store(reinterpret_cast<Dlsym>(find()), std::memory_order_relaxed);
  }
  return known.load(std::memory_order_relaxed);
}

const ElfW(Dyn) * dynamic_entry(const link_map* module, ElfW(Sxword) tag) {
  for (const ElfW(Dyn)* entry = module->l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry;
  }
  return nullptr;
}

// A versioned reference also binds to a module without versions, which dlvsym refuses.
void* search_scope(void* scope, const char* name, const char* version) {
  void* found = glibc_dlsym()(scope, name);
  if (found != nullptr && version != nullptr) {
    const link_map* module = module_of(found);
    if (module != nullptr && dynamic_entry(module, DT_VERDEF) != nullptr)
      found = dlvsym(scope, name, version);
  }
  if (found == nullptr) dlerror();
  return is_own(found) ? nullptr : found;
}

uint32_t gnu_hash(std::string_view name) {
  uint32_t hash = 5381;
  for (const unsigned char letter : name) hash = hash * 33 + letter;
  return hash;
}

// Visits the modules after `first`, in the order of loading.
template <typename Test>
bool any_module_after(const link_map* first, Test test) {
  auto walk = [&] {
    for (const link_map* module = first->l_next; module != nullptr; module = module->l_next) {
      if (test(module)) return 1;
    }
    return -1;
  };
  // dl_iterate_phdr serves only to hold the list still.
  return dl_iterate_phdr(
             [](dl_phdr_info*, size_t, void* run) { return (*static_cast<decltype(walk)*>(run))(); }, &walk) >
         0;
}

}  // namespace

Dlsym glibc_dlsym() {
  static constinit std::atomic<Dlsym> known{nullptr};
  return remembered(known, [] { return dlvsym(RTLD_DEFAULT, "dlsym", kFirstGlibcVersion); });
}

Dlsym next_dlsym() {
  static constinit std::atomic<Dlsym> known{nullptr};
  return remembered(known, [] {
    void* next = glibc_dlsym()(RTLD_NEXT, "dlsym");
    return next != nullptr ? next : reinterpret_cast<void*>(glibc_dlsym());
  });
}

link_map* module_of(const void* address) {
  Dl_info unused;
  link_map* module = nullptr;
  return dladdr1(address, &unused, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP) != 0 ? module
                                                                                            : nullptr;
}

link_map* own_module() { return module_of(reinterpret_cast<const void*>(&own_module)); }

bool is_own(const void* address) { return address != nullptr && module_of(address) == own_module(); }

const void* dynamic_table(const link_map* module, ElfW(Sxword) tag) {
  const ElfW(Addr) address = dynamic_value(module, tag);
  if (address == 0) return nullptr;
  // The loader relocates some entries in place, and leaves others as offsets.
  return std::bit_cast<const void*>(address < module->l_addr ? address + module->l_addr : address);
}

size_t dynamic_value(const link_map* module, ElfW(Sxword) tag) {
  const ElfW(Dyn)* entry = dynamic_entry(module, tag);
  return entry != nullptr ? entry->d_un.d_val : 0;
}

bool is_dependency(const link_map* module) {
  return any_module_after(own_module(), [&](const link_map* other) {
    const auto* names = static_cast<const char*>(dynamic_table(other, DT_STRTAB));
    for (const ElfW(Dyn)* entry = other->l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == DT_NEEDED && base_name(names + entry->d_un.d_val) == base_name(module->l_name))
        return true;
    }
    return false;
  });
}

void* find_global(const char* name, const char* version) { return search_scope(RTLD_NEXT, name, version); }

void* find_local(const link_map* module, const char* name, const char* version) {
  if (module == nullptr || *module->l_name == '\0') return nullptr;  // the program's scope is the global one
  void* handle = dlopen(module->l_name, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) {
    dlerror();
    return nullptr;
  }
  void* found = search_scope(handle, name, version);
  dlclose(handle);
  return found;
}

void* defined_in(const link_map* module, std::string_view name) {
  const auto* header = static_cast<const uint32_t*>(dynamic_table(module, DT_GNU_HASH));
  if (header == nullptr || header[0] == 0) return nullptr;
  const auto* symbols = static_cast<const ElfW(Sym)*>(dynamic_table(module, DT_SYMTAB));
  const auto* names = static_cast<const char*>(dynamic_table(module, DT_STRTAB));
  const uint32_t* buckets = header + 4 + header[2] * (sizeof(ElfW(Addr)) / sizeof(uint32_t));
  const uint32_t* chains = buckets + header[0];
  for (uint32_t index = buckets[gnu_hash(name) % header[0]]; index != 0; ++index) {
    const ElfW(Sym)& symbol = symbols[index];
    if (symbol.st_shndx != SHN_UNDEF && names + symbol.st_name == name) {
      return std::bit_cast<void*>(module->l_addr + symbol.st_value);
    }
    if ((chains[index - header[1]] & 1) != 0) break;
  }
  return nullptr;
}

void* find_anywhere(const char* name) {
  void* found = find_global(name);
  const auto defines = [&](const link_map* module) { return (found = defined_in(module, name)) != nullptr; };
  if (found == nullptr) any_module_after(own_module(), defines);
  return found;
}

}  // namespace memvigil::device
