#pragma once

namespace memvigil {

// What this process has loaded, and what the machine has.
struct Accelerators {
  bool cuda_driver = false;
  bool nccl = false;
  bool ptx_compiler = false;  // the driver loads it for a binary that has no kernels for this GPU
  bool torch_xla = false;
  bool torch_without_cuda = false;
  bool has_gpu = false;
  bool has_tpu = false;
};

// Reads the whole memory map, so ask seldom.
Accelerators read_accelerators();

}  // namespace memvigil
