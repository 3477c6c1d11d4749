#include "probe/accelerators.h"

#include <algorithm>

#include "base/files.h"
#include "base/text.h"

namespace memvigil {
namespace {

bool has_numbered_device(const std::string& directory, std::string_view prefix) {
  return std::ranges::any_of(list_directory(directory), [&](std::string_view name) {
    return name.starts_with(prefix) && parse_integer(name.substr(prefix.size()));
  });
}

}  // namespace

Accelerators read_accelerators() {
  const std::string maps = read_file("/proc/thread-self/maps").value_or("");
  return {.cuda_driver = contains(maps, "/libcuda.so"),
          .nccl = contains(maps, "/libnccl"),
          .ptx_compiler = contains(maps, "/libnvidia-ptxjitcompiler"),
          .torch_xla = contains(maps, "/_XLAC."),
          .torch_without_cuda = contains(maps, "/libtorch_cpu") && !contains(maps, "/libtorch_cuda"),
          .has_gpu = has_numbered_device("/dev", "nvidia"),
          .has_tpu = has_numbered_device("/dev", "accel") || has_numbered_device("/dev/vfio", "")};
}

}  // namespace memvigil
