#include "rebinding.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <string_view>
#include <unordered_map>

#include "base/reentry.h"
#include "base/text.h"
#include "device/bindings.h"
#include "device/loader.h"
#include "intake/process_events.h"
#include "item_symbols.h"
#include "next.h"
#include "operators.h"
#include "own_exports.h"
#include "stack/loader_gate.h"
#include "stack/unwind_tables.h"
#include "standing_aside.h"

namespace memvigil {
namespace {

struct HostHook {
  void* hook;
  void* definition;
  void* public_address;  // the program's stub for it, where that is not the definition
  bool may_release;
};

constinit std::atomic<const std::unordered_map<std::string_view, HostHook>*> host_hooks = nullptr;
constinit std::atomic<unsigned long long> loads_seen = 0;

auto* list_host_hooks() {
  auto* hooks = new std::unordered_map<std::string_view, HostHook>;
  const auto add = [&](const char* name) {
    const std::string_view text = name;
    const bool may_release = text.starts_with("free") || text.starts_with("realloc") ||
                             text.starts_with("_Zd") || text == "munmap" || text == "mremap";
    if (void* definition = device::find_next(name))
      (*hooks)[name] = {own_export(name), definition, device::glibc_dlsym()(_r_debug.r_map, name),
                        may_release};
  };
#define MEMVIGIL_ADD(name, ...) add(#name);
  MEMVIGIL_HOST_SYMBOLS(MEMVIGIL_ADD)
  MEMVIGIL_HOST_ALIASES(MEMVIGIL_ADD)
  MEMVIGIL_ITEM_SYMBOLS(MEMVIGIL_ADD)
  if (operators_bypass_malloc()) {
    MEMVIGIL_NEW_SYMBOLS(MEMVIGIL_ADD)
    MEMVIGIL_DELETE_SYMBOLS(MEMVIGIL_ADD)
  }
#undef MEMVIGIL_ADD
  add("dlsym");
  dlerror();
  return hooks;
}

struct Change {
  const LoadedModule* module;
  Reference reference;
  const HostHook* hook;
};

// With RTLD_DEEPBIND, the calls that it has not made yet would go there.
bool needs_other_allocator(const LoadedModule& module) {
  const auto is_one = [](dl_phdr_info* info, size_t, void* user) -> int {
    const std::string_view name = base_name(info->dlpi_name);
    if (name.empty() || starts_with_any(name, {"libc.", "ld-", "libmemvigil"}) ||
        !needs_library(static_cast<const link_map*>(user), name))
      return 0;
    void* allocate = defined_in(LoadedModule(*info).map(), "malloc");
    return allocate != nullptr && allocate != host_hooks.load()->at("malloc").definition ? 1 : 0;
  };
  return dl_iterate_phdr(is_one, const_cast<link_map*>(module.map())) != 0;
}

// None for the allocator itself, and none for a module that has another than the program's.
void list_changes(const LoadedModule& module, std::vector<Change>& changes) {
  const auto& hooks = *host_hooks.load();
  if (defined_in(module.map(), "malloc") != nullptr && !module.holds(hooks.at("_exit").definition) &&
      !module.holds(&host_hooks))
    return;
  std::vector<Change> own;
  bool has_other_allocator = false;
  module.for_each_reference([&](const Reference& reference) {
    const char* name = reference.name;
    if (name[0] == '_' && name[1] == 'Z' && name[2] != 'n' && name[2] != 'd') return;
    const auto found = hooks.find(name);
    if (found == hooks.end()) return;
    const HostHook& hook = found->second;
    void* target = *reference.slot;
    if (target == hook.definition || module.is_unbound(reference)) {
      own.push_back({&module, reference, &hook});
    } else if (found->first == "malloc" || found->first == "free") {
      has_other_allocator |= target != hook.hook && target != hook.public_address;
    }
  });
  const auto is_undecided = [&](const Change& change) {
    return change.hook->may_release && module.is_unbound(change.reference);
  };
  if (std::ranges::any_of(own, is_undecided) && needs_other_allocator(module)) return;
  if (!has_other_allocator) changes.insert(changes.end(), own.begin(), own.end());
}

void rebind_host_references(std::span<const LoadedModule> modules) {
  std::vector<Change> changes;
  for (const LoadedModule& module : modules) list_changes(module, changes);
  // Else another thread could free a sampled block unseen.
  std::stable_partition(changes.begin(), changes.end(),
                        [](const Change& change) { return change.hook->may_release; });
  for (const auto& [module, reference, hook] : changes) module->rebind(reference, hook->hook);
}

unsigned long long count_loads() {
  unsigned long long loads = 0;
  const auto read = [](dl_phdr_info* info, size_t, void* count) {
    *static_cast<unsigned long long*>(count) = info->dlpi_adds;
    return 1;
  };
  dl_iterate_phdr(read, &loads);
  return loads;
}

// All that one dlopen() brings are relocated before the first of them starts.
void rebind_new_modules() {
  const unsigned long long loads = count_loads();
  const size_t fresh = loads - loads_seen.exchange(loads);
  if (fresh == 0) return;
  const std::vector<LoadedModule> modules = LoadedModule::all();
  rebind_host_references(std::span(modules).last(std::min(fresh, modules.size())));
}

// Profilers such as memray write to the same places, and put the originals back when they are done.
void name_witness() {
  const void* interpreter = device::glibc_dlsym()(RTLD_DEFAULT, "PyMem_RawMalloc");
  dlerror();
  if (interpreter == nullptr) return;
  LoadedModule::around(interpreter).for_each_reference([](const Reference& reference) {
    const HostHook& hook = host_hooks.load()->at("malloc");
    if (reference.name == std::string_view("malloc") && *reference.slot != hook.public_address)
      on_rebound_reference(reference.slot, hook.hook);
  });
}

}  // namespace

bool is_rebinding() { return host_hooks.load(std::memory_order_acquire) != nullptr; }

bool start_rebinding() {
  const auto is_hook = [](std::string_view name) {
    return !name.starts_with("memvigil_") && name != "__gmon_start__";
  };
  if (stands_aside() || !withdraw_exports(is_hook)) return false;
  // So that the modules to come find __gmon_start__.
  if (dlopen(device::own_module()->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL) == nullptr) return false;
  host_hooks = list_host_hooks();
  rebind_new_modules();
  name_witness();
  for (const LoadedModule& module : LoadedModule::all()) device::rebind_device_references(module);
  return true;
}

void rebind_if_new(void* handle) {
  static constinit std::atomic<void*> last_handle = nullptr;
  if (!is_rebinding() || handle == RTLD_DEFAULT || handle == RTLD_NEXT) return;
  while_rebinding(
      [](void* opened) {
        const LoaderVisit visit;
        if (!visit || count_loads() == loads_seen || last_handle.exchange(opened) == opened) return;
        // glibc's handles are link maps. Only this module is sure to be whole, and to stay.
        const LoadedModule module = LoadedModule::around(static_cast<const link_map*>(opened)->l_ld);
        rebind_host_references({&module, 1});
        device::rebind_device_references(module);
      },
      handle);
}

// A profiling hook that every module's _init calls, before its constructors, if it exists. Wrapping dlopen
// instead would lose the caller's RUNPATH.
extern "C" __attribute__((visibility("default"))) void __gmon_start__() {
  void* caller = __builtin_return_address(0);
  if (stands_aside()) return stand_aside();
  note_loaded_modules();
  if (!is_rebinding()) {
    const ReentryGuard guard;
    device::check_device_references(LoadedModule::around(caller));
    return;
  }
  while_rebinding(
      [](void* address) {
        rebind_new_modules();
        device::rebind_device_references(LoadedModule::around(address));
      },
      caller);
}

}  // namespace memvigil
