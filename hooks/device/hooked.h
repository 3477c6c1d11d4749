#pragma once

#include <cstdint>
#include <optional>

#include "device/device_symbols.h"

// The hooked symbols at run time. A process may hold several definitions of one, such as two CUDA
// runtimes or a stub in front of the driver, so each has a few hooks, one for each definition.
namespace memvigil::device {

enum class Symbol : uint8_t {
#define MEMVIGIL_ENUMERATE(symbol, ...) symbol,
  MEMVIGIL_DEVICE_SYMBOLS(MEMVIGIL_ENUMERATE)
#undef MEMVIGIL_ENUMERATE
};

enum class Layer : uint8_t { kDriver, kRuntime, kTorch };

constexpr Layer layer_of(Symbol symbol) {
  if (symbol < Symbol::cudaMalloc) return Layer::kDriver;
  return symbol <= Symbol::cudaFreeHost ? Layer::kRuntime : Layer::kTorch;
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
