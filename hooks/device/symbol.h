#pragma once

#include <cstdint>

#include "device/device_symbols.h"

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

}  // namespace memvigil::device
