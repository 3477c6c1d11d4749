// The dlsym hook. cudart and XLA take the driver's functions from a library handle, past any preloaded
// symbol. For the hooked names alone, a lookup finds what it would without memvigil, wrapped in its hook.

#include <dlfcn.h>

#include "base/reentry.h"
#include "confinement.h"
#include "device/hooked.h"
#include "device/loader.h"
#include "intake/java_events.h"
#include "rebinding.h"
#include "standing_aside.h"

namespace memvigil::device {
namespace {

using std::string_view_literals::operator""sv;

bool loaded_before_memvigil(const link_map* module) {
  for (const link_map* earlier = own_module()->l_prev; earlier != nullptr; earlier = earlier->l_prev) {
    if (earlier == module) return true;
  }
  return false;
}

// RTLD_NEXT, for the program or an earlier preload.
void* find_after(const link_map* caller, const char* name) {
  for (const link_map* module = caller->l_next; module != own_module(); module = module->l_next) {
    if (void* found = defined_in(module, name)) return found;
  }
  return find_global(name);
}

// What memvigil's export hides from this lookup.
void* find_hidden(void* handle, const char* name, const link_map* caller) {
  if (handle == RTLD_NEXT) return find_after(caller, name);
  if (void* found = find_global(name)) return found;
  if (handle == RTLD_DEFAULT) return find_local(caller, name);
  // glibc's handles are link maps. That of a library which links memvigil reaches its other dependencies.
  return *static_cast<link_map*>(handle)->l_name != '\0' ? find_anywhere(name) : nullptr;
}

void* look_up_hooked(void* handle, const char* name) {
  const link_map* caller = module_of(__builtin_return_address(0));
  void* found = handle == RTLD_NEXT ? nullptr : next_dlsym()(handle, name);
  if (found == nullptr && handle != RTLD_NEXT && handle != RTLD_DEFAULT) return nullptr;
  const ReentryGuard guard;
  if (found == nullptr || is_own(found)) found = find_hidden(handle, name, caller);
  const Symbol symbol = *symbol_named(name);
  if (found == nullptr) {
    [[maybe_unused]] void* volatile none = glibc_dlsym()(RTLD_NEXT, name);  // for dlerror() to tell
  } else if (layer_of(symbol) != Layer::kTorch) {
    found = hook_for(symbol, found);
  }
  return found;
}

void* look_up_jvm(void* handle, const char* name) {
  void* found = next_dlsym()(handle, name);
  return found != nullptr && std::string_view(name) == "JNI_CreateJavaVM" ? watch_jvm_made_by(found) : found;
}

}  // namespace

extern "C" Dlsym memvigil_route_dlsym(void* handle, const char* name, const void* return_address) {
  const Dlsym next = next_dlsym();
  if (stands_aside()) return next;
  rebind_if_new(handle);
  const bool is_in_library = handle != RTLD_NEXT && handle != RTLD_DEFAULT;
  if (is_in_library && name != nullptr && begins_with(name, "JNI_CreateJavaVM")) return look_up_jvm;
  if (handle != RTLD_NEXT && name != nullptr && (name == "prctl"sv || name == "syscall"sv))
    return look_up_confining;
  if (!symbol_named(name)) return next;
  // Nothing of a late memvigil's hides a definition, so only the caller's scope must be kept.
  if (is_rebinding() && !is_in_library) return next;
  // A later interposer that asks for its successor never meets memvigil's export.
  if (handle == RTLD_NEXT && !loaded_before_memvigil(module_of(return_address))) return next;
  return look_up_hooked;
}

}  // namespace memvigil::device
