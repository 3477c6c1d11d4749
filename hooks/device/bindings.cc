#include "device/bindings.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "device/hooked.h"
#include "device/loader.h"

namespace memvigil::device {
namespace {

bool has_known_abi(const char* version) {
  constexpr std::array<std::string_view, 3> kKnownRuntimes{"libcudart.so.11.0", "libcudart.so.12",
                                                           "libcudart.so.13"};
  return version == nullptr || std::ranges::count(kKnownRuntimes, version) > 0;
}

void* find_definition(const LoadedModule& module, const char* name, const char* version) {
  void* definition = find_global(name, version);
  return definition != nullptr ? definition : find_local(module.map(), name, version);
}

}  // namespace

void rebind_device_references(const LoadedModule& module) {
  module.for_each_reference([&](const Reference& reference) {
    const std::optional<Symbol> symbol = symbol_named(reference.name);
    const char* version = symbol ? module.version_needed(reference) : nullptr;
    if (!symbol || !has_known_abi(version)) return;
    void* definition =
        module.is_unbound(reference) ? find_definition(module, reference.name, version) : *reference.slot;
    if (definition == nullptr || is_own(definition)) return;
    export_forwards_to(*symbol, definition);
    module.rebind(reference, hook_for(*symbol, definition));
  });
}

void check_device_references(const LoadedModule& module) {
  module.for_each_reference([&](const Reference& reference) {
    const char* name = reference.name;
    const std::optional<Symbol> symbol = symbol_named(name);
    if (!symbol ||
        !is_own(module.is_unbound(reference) ? glibc_dlsym()(RTLD_DEFAULT, name) : *reference.slot))
      return;
    const char* version = module.version_needed(reference);
    void* definition = find_definition(module, name, version);
    if (definition == nullptr) {
      // The module that loaded this one may bring a definition, which the export finds when called.
      if (reference.is_weak && !reference.is_call &&
          (!is_dependency(module.map()) || find_anywhere(name) == nullptr))
        module.rebind(reference, nullptr);
    } else if (!has_known_abi(version)) {
      module.rebind(reference, definition);
    } else if (!export_forwards_to(*symbol, definition)) {
      module.rebind(reference, hook_for(*symbol, definition));
    }
  });
}

}  // namespace memvigil::device
