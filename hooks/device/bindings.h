#pragma once

#include "loaded_module.h"

namespace memvigil::device {

// For a memvigil that was loaded late: sends the module's calls of CUDA and PyTorch through the hooks.
// Its constructors must have begun.
void rebind_device_references(const LoadedModule& module);

// For one that was preloaded: keeps the exported hooks from changing what the module's references mean. Left
// alone, a weak reference to cudaMalloc would find one on a machine without CUDA, and a library that brings
// its own runtime would be sent to another's.
void check_device_references(const LoadedModule& module);

}  // namespace memvigil::device
