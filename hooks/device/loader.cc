#include "device/loader.h"

#include <dlfcn.h>

#include <atomic>
#include <bit>

#include "base/text.h"
#include "standing_aside.h"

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

// A versioned reference also binds to a module without versions, which dlvsym refuses.
void* search_scope(void* scope, const char* name, const char* version) {
  void* found = glibc_dlsym()(scope, name);
  if (found != nullptr && version != nullptr) {
    const link_map* module = module_of(found);
    if (module != nullptr && dynamic_value(module, DT_VERDEF) != 0) found = dlvsym(scope, name, version);
  }
  if (found == nullptr) dlerror();
  return is_own(found) ? nullptr : found;
}

// The module after which lie those that memvigil's exports may hide.
const link_map* last_hiding_module() { return is_loaded_late() ? _r_debug.r_map : own_module(); }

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
    void* next = find_next("dlsym");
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

bool is_loaded_late() {
  enum class Load : uint8_t { kUnknown, kAtStart, kLate };
  static constinit std::atomic<Load> load{Load::kUnknown};
  if (load.load(std::memory_order_relaxed) == Load::kUnknown) {
    // Until it is made global, a library that dlopen() has loaded is not in the program's own scope.
    const bool is_global = glibc_dlsym()(_r_debug.r_map, "memvigil_version") != nullptr;
    if (!is_global) dlerror();
    load = is_global ? Load::kAtStart : Load::kLate;
  }
  return load.load(std::memory_order_relaxed) == Load::kLate;
}

void* find_next(const char* name) {
  if (stands_aside()) {
    stand_aside();
    return find_hidden_definition(name);
  }
  if (!is_loaded_late()) {
    void* volatile next = glibc_dlsym()(RTLD_NEXT, name);  // no tail call: it goes by the return address
    return next;
  }
  const link_map* program = _r_debug.r_map;
  void* found = glibc_dlsym()(_r_debug.r_map, name);
  // A program that takes a function's address gives its own stub, which is about to lead to the hook.
  if (found != nullptr && module_of(found) == program && defined_in(program, name) == nullptr)
    any_module_after(program,
                     [&](const link_map* module) { return (found = defined_in(module, name)) != nullptr; });
  return is_own(found) ? nullptr : found;
}

bool is_dependency(const link_map* module) {
  return any_module_after(last_hiding_module(), [&](const link_map* other) {
    return needs_library(other, base_name(module->l_name));
  });
}

void* find_global(const char* name, const char* version) {
  if (!is_loaded_late()) return search_scope(RTLD_NEXT, name, version);
  void* found = search_scope(_r_debug.r_map, name, version);
  return found != nullptr && module_of(found) == _r_debug.r_map ? find_next(name) : found;
}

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

void* find_anywhere(const char* name) {
  void* found = find_global(name);
  const link_map* own = own_module();
  const auto defines = [&](const link_map* module) {
    return module != own && (found = defined_in(module, name)) != nullptr;
  };
  if (found == nullptr) any_module_after(last_hiding_module(), defines);
  return found;
}

}  // namespace memvigil::device
