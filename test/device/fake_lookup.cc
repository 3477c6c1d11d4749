// The fake driver's cuGetProcAddress.

#define __CUDA_API_VERSION_INTERNAL  // declares every ABI by its own
                                     // name
#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

#include "glibc_dlsym.h"

namespace {

// The functions whose name gained "_v2", and from which version on.
const std::map<std::string, int> kSecondVersions{
    {"cuArray3DCreate", 3020},
    {"cuArrayCreate", 3020},
    {"cuCtxCreate", 3020},
    {"cuCtxDestroy", 4000},
    {"cuDeviceGetUuid", 11040},
    {"cuDevicePrimaryCtxRelease", 11000},
    {"cuDeviceTotalMem", 3020},
    {"cuDevicePrimaryCtxReset", 11000},
    {"cuGetProcAddress", 12000},
    {"cuMemAlloc", 3020},
    {"cuMemAllocHost", 3020},
    {"cuMemAllocPitch", 3020},
    {"cuMemFree", 3020},
    {"cuMemGetInfo", 3020},
    {"cuMemcpyDtoH", 3020},
    {"cuMemHostRegister", 6050},
    {"cuStreamBeginCapture", 10010},
};

// Stands for an ABI that a later driver adds.
constexpr int kFutureVersion = 13090;
CUresult future_alloc(const char** out) {
  *out = "future";
  return CUDA_SUCCESS;
}

CUresult unsupported() { return CUDA_ERROR_NOT_SUPPORTED; }

// The real driver hands out its own functions, whatever is interposed.
void* own_function(const std::string& name) {
  static void* const self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return glibc_dlsym(self, name.c_str());
}

void show_lookup(const std::string& name, void* caller) {
  Dl_info module;
  if (name != "cuMemAlloc" || std::getenv("FAKE_SHOW_LOOKUPS") == nullptr || dladdr(caller, &module) == 0)
    return;
  std::printf("%s was looked up from %s\n", name.c_str(), basename(module.dli_fname));
}

void* function_for(std::string name, int version, cuuint64_t flags, void* caller) {
  show_lookup(name, caller);
  if (name == "cuMemAlloc" && version >= kFutureVersion) return reinterpret_cast<void*>(future_alloc);
  if (kSecondVersions.contains(name) && version >= kSecondVersions.at(name)) name += "_v2";
  void* function =
      flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ? own_function(name + "_ptsz") : nullptr;
  if (function == nullptr) function = own_function(name);
  // The real runtime and PyTorch insist on hundreds of functions that they then do not call.
  if (function == nullptr && name.starts_with("cu")) function = reinterpret_cast<void*>(unsupported);
  return function;
}

}  // namespace

extern "C" {

CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags) {
  if (name == nullptr || function == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *function = function_for(name, version, flags, __builtin_return_address(0));
  return *function != nullptr ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

// Unlike the first version, this succeeds with a null pointer.
CUresult cuGetProcAddress_v2(const char* name, void** function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* status) {
  if (name == nullptr || function == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *function = function_for(name, version, flags, __builtin_return_address(0));
  if (status != nullptr) {
    *status = *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  }
  return CUDA_SUCCESS;
}
}
