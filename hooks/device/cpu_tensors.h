#pragma once

#include <cstddef>

// PyTorch's CPU tensors. On aarch64 they come from a mimalloc within libc10, and pass no malloc.
namespace memvigil::device {

struct AllocateCpuTensor {
  using Definition = void* (*)(size_t bytes);
  static void* wrap(Definition definition, size_t bytes);
};

struct FreeCpuTensor {
  using Definition = void (*)(void* block);
  static void wrap(Definition definition, void* block);
};

}  // namespace memvigil::device
