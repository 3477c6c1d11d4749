// Compiled without exceptions, since the job's own may pass through dl_iterate_phdr.
#include "standing_aside.h"

#include <gnu/libc-version.h>

#include <algorithm>
#include <atomic>
#include <initializer_list>

#include "glibc_floor.h"
#include "loaded_module.h"
#include "own_exports.h"

// What musl has for _r_debug.
extern "C" [[gnu::weak, gnu::visibility("default")]] r_debug* _dl_debug_addr;

namespace memvigil {
namespace {

using Visit = int (*)(dl_phdr_info*, size_t, void*);

struct Company {
  bool is_known;
  bool has_unfit_libc;
  const link_map* sanitizer;
  bool precedes_sanitizer;
};

// All but libc's own are weak by the time that the library runs, which the compiler cannot know.
template <typename T>
T* if_present(T* import) {
  T* volatile address = import;
  return address;
}

const link_map* first_module() {
  const r_debug* state = if_present(&_r_debug);
  if (state == nullptr && &_dl_debug_addr != nullptr) state = _dl_debug_addr;
  return state == nullptr ? nullptr : state->r_map;
}

bool is_memvigil(const link_map* module) { return module->l_ld == _DYNAMIC; }

bool libc_is_fit() {
  const auto version_text = if_present(&gnu_get_libc_version);
  if (version_text == nullptr) return false;
  size_t minor = 0;
  for (const char* digit = version_text() + 2; *digit >= '0' && *digit <= '9'; ++digit)
    minor = minor * 10 + (*digit - '0');
  return minor >= dynamic_value(LoadedModule::own().map(), kGlibcFloorTag);
}

// A runtime that is linked statically shows no name of its own. But no mere allocator takes over signals.
bool is_sanitizer(const link_map* module) {
  return defined_in(module, "malloc") != nullptr && defined_in(module, "sigaction") != nullptr &&
         defined_in(module, "__libc_start_main") == nullptr;
}

const Company& company() {
  static constinit Company found{};
  if (found.is_known) [[likely]]
    return found;
  found.has_unfit_libc = !libc_is_fit();
  bool is_past_memvigil = false;
  for (const link_map* module = first_module(); module != nullptr; module = module->l_next) {
    is_past_memvigil |= is_memvigil(module);
    if (found.sanitizer != nullptr || !is_sanitizer(module)) continue;
    found.sanitizer = module;
    found.precedes_sanitizer = is_past_memvigil;
  }
  found.is_known = true;
  return found;
}

void* first_definition(const link_map* module, const char* name, const link_map* passed_over = nullptr) {
  for (; module != nullptr; module = module->l_next) {
    // The vDSO's functions have libc's names, and other ways to fail.
    if (is_memvigil(module) || module == passed_over || text_begins_with(module->l_name, "linux-")) continue;
    if (void* found = defined_in(module, name)) return found;
  }
  return nullptr;
}

bool begins_with_one_of(const char* name, std::initializer_list<const char*> starts) {
  return std::ranges::any_of(starts, [&](const char* start) { return text_begins_with(name, start); });
}

// A sanitizer would judge memvigil's copies and files without seeing its locks. It must know of threads,
// which run the job's callbacks, and keeps the job's blocks and exit.
void rebind_own_references() {
  const LoadedModule own = LoadedModule::own();
  const link_map* sanitizer = company().sanitizer;
  own.for_each_reference([&](const Reference& reference) {
    const bool is_intercepted = sanitizer != nullptr && defined_in(sanitizer, reference.name) != nullptr;
    if (!is_intercepted && !own.holds(*reference.slot)) return;
    const bool stays = begins_with_one_of(
        reference.name, {"pthread_create", "pthread_join", "pthread_timedjoin", "pthread_detach", "malloc",
                         "realloc", "free", "exit", "__tsan", "__sanitizer"});
    if (void* target = first_definition(first_module(), reference.name, stays ? nullptr : sanitizer))
      own.rebind(reference, target);
  });
}

bool is_kept(const char* name) { return begins_with_one_of(name, {"memvigil_", "dl_iterate_phdr"}); }

int rebind_past_hooks(dl_phdr_info* info, size_t /*size*/, void* /*unused*/) {
  const LoadedModule own = LoadedModule::own();
  const LoadedModule module(*info);
  if (is_memvigil(module.map())) return 0;
  module.for_each_reference([&](const Reference& reference) {
    if (!own.holds(*reference.slot) || is_kept(reference.name)) return;
    void* target = find_hidden_definition(reference.name);
    if (target != nullptr || reference.is_weak) module.rebind(reference, target);
  });
  return 0;
}

struct Visitor {
  Visit visit;
  void* argument;
};

int visit_unless_memvigil(dl_phdr_info* info, size_t size, void* argument) {
  const auto& visitor = *static_cast<Visitor*>(argument);
  return info->dlpi_addr == LoadedModule::own().map()->l_addr ? 0
                                                              : visitor.visit(info, size, visitor.argument);
}

}  // namespace

bool has_unfit_libc() { return company().has_unfit_libc; }
bool has_thread_sanitizer() {
  // No other looks at condition variables, and a runtime that is linked statically may export only such
  // hooks.
  return company().sanitizer != nullptr && defined_in(company().sanitizer, "pthread_cond_signal") != nullptr;
}

bool stands_aside() { return company().has_unfit_libc || company().sanitizer != nullptr; }

void* find_hidden_definition(const char* name) {
  const link_map* own = first_module();
  while (own != nullptr && !is_memvigil(own)) own = own->l_next;
  void* later = first_definition(own, name);
  return later != nullptr ? later : first_definition(first_module(), name, company().sanitizer);
}

void stand_aside() {
  static constinit std::atomic<bool> is_done = false;
  if (is_done.exchange(true)) return;
  rebind_own_references();
  // A binary that was linked to the library may need a hook that nothing else defines.
  withdraw_exports_even_if_linked([](std::string_view name) {
    return !is_kept(name.data()) && find_hidden_definition(name.data()) != nullptr;
  });
  withdraw_exports([](std::string_view name) { return !is_kept(name.data()); });
  dl_iterate_phdr(rebind_past_hooks, nullptr);
}

// AddressSanitizer ends the program unless it finds itself first in this list, as it is without memvigil.
extern "C" __attribute__((visibility("default"))) int hook_dl_iterate_phdr(Visit,
                                                                           void*) asm("dl_iterate_phdr");
int hook_dl_iterate_phdr(Visit visit, void* argument) {
  static constinit std::atomic<int (*)(Visit, void*)> hidden = nullptr;
  if (hidden.load(std::memory_order_relaxed) == nullptr)
    hidden = reinterpret_cast<int (*)(Visit, void*)>(find_hidden_definition("dl_iterate_phdr"));
  const auto iterate = hidden.load(std::memory_order_relaxed);
  // A tail call, since glibc lists the namespace of its caller.
  if (!company().precedes_sanitizer) return iterate(visit, argument);
  return [=]() __attribute__((noinline)) {
    Visitor visitor{visit, argument};
    return iterate(visit_unless_memvigil, &visitor);
  }
  ();
}

}  // namespace memvigil
