// A CUDA runtime that finds the driver as the real one does: dlopen, dlsym, then cuGetProcAddress.
// The real one stops at the driver's undocumented export tables. This has enough for PyTorch's allocators.

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cstdlib>
#include <utility>

#include "glibc_dlsym.h"

namespace {

thread_local int chosen_device = 0;
thread_local cudaError_t last_error = cudaSuccess;

void* look_up(const char* name, int version, unsigned long long flags = 0) {
  using LookUp = int (*)(const char*, void**, int, unsigned long long, int*);
  static const LookUp second_hand = [] {
    const auto find = std::getenv("FAKE_RUNTIME_EVADES_HOOKS") != nullptr ? glibc_dlsym : dlsym;
    const auto first_hand =
        reinterpret_cast<LookUp>(find(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2"));
    void* found = nullptr;
    first_hand("cuGetProcAddress", &found, 12000, 0, nullptr);
    return reinterpret_cast<LookUp>(found);
  }();
  void* function = nullptr;
  second_hand(name, &function, version, flags, nullptr);
  return function;
}

// The two APIs number the errors that the fake driver gives alike.
template <typename... Arguments>
cudaError_t call(void* function, Arguments... arguments) {
  const auto result = reinterpret_cast<cudaError_t (*)(Arguments...)>(function)(arguments...);
  if (result != cudaSuccess) last_error = result;
  return result;
}

#define FUNCTION(...)                                   \
  [] {                                                  \
    static void* const function = look_up(__VA_ARGS__); \
    return function;                                    \
  }()
#define DRIVER(name, ...) call(FUNCTION(#name, 12000), __VA_ARGS__)

cudaError_t start() {
  static CUcontext contexts[2];
  DRIVER(cuInit, 0);
  unsigned flags = 0;
  int active = 0;
  DRIVER(cuDevicePrimaryCtxGetState, chosen_device, &flags, &active);
  if (active == 0 || contexts[chosen_device] == nullptr) {
    if (const cudaError_t error = DRIVER(cuDevicePrimaryCtxRetain, &contexts[chosen_device], chosen_device))
      return error;
  }
  return DRIVER(cuCtxSetCurrent, contexts[chosen_device]);
}

template <typename T, typename Value>
cudaError_t answer(T* out, Value value) {
  *out = value;
  return cudaSuccess;
}

}  // namespace

#define STARTED(expression)                             \
  {                                                     \
    const cudaError_t error = start();                  \
    return error != cudaSuccess ? error : (expression); \
  }

// clang-format off
extern "C" {

cudaError_t cudaMalloc(void** address, size_t bytes) STARTED(bytes == 0 ? answer(address, nullptr) : DRIVER(cuMemAlloc, address, bytes))
cudaError_t cudaMallocPitch(void** address, size_t* pitch, size_t width, size_t height) STARTED(DRIVER(cuMemAllocPitch, address, pitch, width, height, 4))
cudaError_t cudaMallocManaged(void** address, size_t bytes, unsigned flags) STARTED(DRIVER(cuMemAllocManaged, address, bytes, flags))
cudaError_t cudaFree(void* address) STARTED(DRIVER(cuMemFree, address))
cudaError_t cudaMallocHost(void** address, size_t bytes) STARTED(DRIVER(cuMemHostAlloc, address, bytes, 0))
cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned flags) STARTED(DRIVER(cuMemHostAlloc, address, bytes, flags))
cudaError_t cudaFreeHost(void* address) STARTED(DRIVER(cuMemFreeHost, address))
cudaError_t cudaMallocAsync(void** address, size_t bytes, cudaStream_t stream) STARTED(DRIVER(cuMemAllocAsync, address, bytes, stream))
cudaError_t cudaMallocAsync_ptsz(void** address, size_t bytes, cudaStream_t stream) STARTED(call(FUNCTION("cuMemAllocAsync", 11020, 2), address, bytes, stream))
cudaError_t cudaMallocFromPoolAsync(void** address, size_t bytes, cudaMemPool_t pool, cudaStream_t stream) STARTED(DRIVER(cuMemAllocFromPoolAsync, address, bytes, pool, stream))
cudaError_t cudaFreeAsync(void* address, cudaStream_t stream) STARTED(DRIVER(cuMemFreeAsync, address, stream))
cudaError_t cudaFreeAsync_ptsz(void* address, cudaStream_t stream) STARTED(call(FUNCTION("cuMemFreeAsync", 11020, 2), address, stream))
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) STARTED(DRIVER(cuMemGetInfo, free, total))
cudaError_t cudaDeviceReset() STARTED(call(FUNCTION("cuDevicePrimaryCtxReset", 7000), chosen_device))
cudaError_t cudaSetDevice(int device) { chosen_device = device; return start(); }
cudaError_t cudaGetDevice(int* device) { return answer(device, chosen_device); }
cudaError_t cudaGetDeviceCount(int* count) { DRIVER(cuInit, 0); return DRIVER(cuDeviceGetCount, count); }
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaDeviceSynchronize() { return call(FUNCTION("cuCtxSynchronize", 12000)); }
cudaError_t cudaMemset(void*, int, size_t) { return cudaSuccess; }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return DRIVER(cuStreamSynchronize, stream); }
cudaError_t cudaDriverGetVersion(int* version) { return DRIVER(cuDriverGetVersion, version); }
cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) { *least = 0; return answer(greatest, -1); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int) STARTED(DRIVER(cuStreamCreate, stream, flags))
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) STARTED(DRIVER(cuStreamIsCapturing, stream, status))
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) STARTED(DRIVER(cuThreadExchangeStreamCaptureMode, mode))
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) { return answer(value, attribute == cudaDevAttrMemoryPoolsSupported); }
cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) STARTED(DRIVER(cuDeviceGetDefaultMemPool, pool, device))
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return cudaSuccess; }
cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) STARTED(DRIVER(cuMemPoolGetAttribute, pool, attribute, value))
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t keep) STARTED(DRIVER(cuMemPoolTrimTo, pool, keep))

// As a caching allocator does: after a failure it may ask for less.
cudaError_t fakeMallocOrLess(void** address, size_t bytes, size_t less) {
  const cudaError_t error = cudaMalloc(address, bytes);
  return error != cudaSuccess && less != 0 ? cudaMalloc(address, less) : error;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {.name = "Fake GPU"};
  properties->major = 9;
  return DRIVER(cuDeviceTotalMem, &properties->totalGlobalMem, device);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version, unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* status) {
  if (status != nullptr) *status = cudaDriverEntryPointSuccess;
  return answer(function, look_up(name, static_cast<int>(version), flags));
}

}  // extern "C"
// clang-format on
