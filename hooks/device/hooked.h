#pragma once

#include <cstdint>
#include <optional>

#include "device/symbol.h"

// The hooked symbols at run time. A process may hold several definitions of one, such as two CUDA
// runtimes or a stub in front of the driver, so each has a few hooks, one for each definition.
namespace memvigil::device {

// Without a call, which a sanitizer that is still starting might intercept.
inline bool begins_with(const char* name, const char* start) {
  while (*start != '\0' && *name == *start) ++name, ++start;
  return *start == '\0';
}

// Needs no heap and no initialisation.
std::optional<Symbol> symbol_named(const char* name);

// What cuGetProcAddress returns for these arguments, if that is hooked.
std::optional<Symbol> symbol_looked_up(const char* name, int version, uint64_t flags);

const char* name_of(Symbol symbol);

// A function that watches the call and forwards it to `definition`; `definition` itself if none is left.
void* hook_for(Symbol symbol, void* definition);

// Whether the exported symbol forwards to `definition`. It does from now on, if it had no target yet.
bool export_forwards_to(Symbol symbol, void* definition);

}  // namespace memvigil::device
