// Holds the hooks' own declarations against the toolkit's headers. Compiling this file is the test.

#define __CUDA_API_VERSION_INTERNAL  // declares every ABI by its own
                                     // name
#include <cuda.h>
#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <generated_cuda_meta.h>

#include <cstddef>
#include <type_traits>

#include "device/call_traits.h"
#include "device/device_symbols.h"
#include "device/driver_queries.h"

// The runtime's header declares these only by renaming the plain ones.
extern "C" decltype(cudaMallocAsync) cudaMallocAsync_ptsz;
extern "C" decltype(cudaMallocFromPoolAsync) cudaMallocFromPoolAsync_ptsz;
extern "C" decltype(cudaFreeAsync) cudaFreeAsync_ptsz;
extern "C" decltype(cudaStreamSynchronize) cudaStreamSynchronize_ptsz;
// And the driver's these.
extern "C" decltype(cuStreamSynchronize) cuStreamSynchronize_ptsz;
extern "C" decltype(cuMemcpy) cuMemcpy_ptds;
extern "C" decltype(cuMemcpyAsync) cuMemcpyAsync_ptsz;
extern "C" decltype(cuMemcpyHtoD_v2) cuMemcpyHtoD_v2_ptds;
extern "C" decltype(cuMemcpyDtoH_v2) cuMemcpyDtoH_v2_ptds;
extern "C" decltype(cuMemcpyHtoDAsync_v2) cuMemcpyHtoDAsync_v2_ptsz;
extern "C" decltype(cuMemcpyDtoHAsync_v2) cuMemcpyDtoHAsync_v2_ptsz;
extern "C" decltype(cuLaunchKernel) cuLaunchKernel_ptsz;
extern "C" decltype(cuLaunchKernelEx) cuLaunchKernelEx_ptsz;

#if CUDA_VERSION < 13000
extern "C" CUresult cuCtxSynchronize_v2(CUcontext);
using PFN_cuCtxSynchronize_v13000 = decltype(&cuCtxSynchronize_v2);
using cuCtxSynchronize_v2_params = int;
constexpr int CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize_v2 = 0;
#endif
// CUPTI has no struct for a call without arguments.
using cuCtxSynchronize_params = int;

#if CUDA_VERSION < 12000
extern "C" CUresult cuGetProcAddress_v2(const char*, void**, int, cuuint64_t, int*);
using PFN_cuGetProcAddress_v12000 = decltype(&cuGetProcAddress_v2);
using cuGetProcAddress_v2_params = int;
constexpr int CUPTI_DRIVER_TRACE_CBID_cuGetProcAddress_v2 = 0;
#endif

namespace memvigil::device {
namespace {

// The same register, and behind a pointer no more than the real type has.
template <typename Ours, typename Theirs>
constexpr bool passes_alike() {
  if constexpr (!std::is_pointer_v<Ours> || std::is_same_v<Ours, Theirs>) {
    return sizeof(Ours) == sizeof(Theirs) && std::is_scalar_v<Theirs>;
  } else if constexpr (std::is_same_v<Ours, const cuda::AllocationProperties*>) {
    return std::is_same_v<Theirs, const CUmemAllocationProp*>;
  } else {
    return std::is_pointer_v<Theirs> && sizeof(*Ours{}) == sizeof(*Theirs{});
  }
}

template <typename Ours, typename Theirs>
constexpr bool kAgree = false;
template <typename... Ours, typename Result, typename... Theirs>
requires(sizeof...(Ours) ==
         sizeof...(Theirs)) constexpr bool kAgree<cuda::Result (*)(Ours...), Result (*)(Theirs...)> =
    sizeof(Result) == sizeof(cuda::Result) && (passes_alike<Ours, Theirs>() && ...);

#define CHECK_SIGNATURE(symbol, Call, ...) static_assert(kAgree<FunctionOf<Call>, decltype(&symbol)>);
#define CHECK_LOOKUP(symbol, Call, arity, name, version, id) \
  static_assert(kAgree<FunctionOf<Call>, PFN_##name##_v##version>);
#define CHECK_CUPTI(symbol, Call, arity, name, version, id)         \
  static_assert(id == 0 || id == CUPTI_DRIVER_TRACE_CBID_##symbol); \
  static_assert(id == 0 || sizeof(symbol##_params) == packed_size(FunctionOf<Call>{}));
#define CHECK_QUERY(symbol, ...) static_assert(kAgree<cuda::Result (*)(__VA_ARGS__), decltype(&symbol)>);

MEMVIGIL_DRIVER_SYMBOLS(CHECK_SIGNATURE)
MEMVIGIL_RUNTIME_SYMBOLS(CHECK_SIGNATURE)
MEMVIGIL_DRIVER_SYMBOLS(CHECK_LOOKUP)
MEMVIGIL_DRIVER_SYMBOLS(CHECK_CUPTI)
MEMVIGIL_DRIVER_QUERIES(CHECK_QUERY)

// The check can fail: this is the 32-bit ABI.
static_assert(!kAgree<FunctionOf<Alloc>, decltype(&cuMemAlloc)>);

#define SAME_VALUE(ours, theirs) \
  static_assert(static_cast<int64_t>(cuda::ours) == static_cast<int64_t>(theirs))
SAME_VALUE(kSuccess, CUDA_SUCCESS);
SAME_VALUE(kSuccess, cudaSuccess);
SAME_VALUE(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
SAME_VALUE(kOutOfMemory, cudaErrorMemoryAllocation);
SAME_VALUE(kNotInitialized, CUDA_ERROR_NOT_INITIALIZED);
SAME_VALUE(kNotInitialized, cudaErrorInitializationError);
SAME_VALUE(kPerThreadLookup, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
SAME_VALUE(kRelaxedCapture, CU_STREAM_CAPTURE_MODE_RELAXED);
SAME_VALUE(kLocationDevice, CU_MEM_LOCATION_TYPE_DEVICE);
SAME_VALUE(kMemoryTypeHost, CU_MEMORYTYPE_HOST);
SAME_VALUE(kPointerMemoryType, CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
SAME_VALUE(kPointerIsManaged, CU_POINTER_ATTRIBUTE_IS_MANAGED);
SAME_VALUE(kPointerDevice, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
SAME_VALUE(kPointerPool, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE);
SAME_VALUE(kPoolReserved, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
SAME_VALUE(kDeviceIsIntegrated, CU_DEVICE_ATTRIBUTE_INTEGRATED);
SAME_VALUE(kGraphReserved, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT);
SAME_VALUE(kArrayLayered, CUDA_ARRAY3D_LAYERED);
SAME_VALUE(kArrayCubemap, CUDA_ARRAY3D_CUBEMAP);
SAME_VALUE(kArraySparse, CUDA_ARRAY3D_SPARSE);
SAME_VALUE(kArrayDeferred, CUDA_ARRAY3D_DEFERRED_MAPPING);
SAME_VALUE(kFormatUnsigned16, CU_AD_FORMAT_UNSIGNED_INT16);
SAME_VALUE(kFormatUnsigned32, CU_AD_FORMAT_UNSIGNED_INT32);
SAME_VALUE(kFormatSigned16, CU_AD_FORMAT_SIGNED_INT16);
SAME_VALUE(kFormatSigned32, CU_AD_FORMAT_SIGNED_INT32);
SAME_VALUE(kFormatHalf, CU_AD_FORMAT_HALF);
SAME_VALUE(kFormatFloat, CU_AD_FORMAT_FLOAT);
SAME_VALUE(kCuptiDriverDomain, CUPTI_CB_DOMAIN_DRIVER_API);
SAME_VALUE(kCuptiResourceDomain, CUPTI_CB_DOMAIN_RESOURCE);
SAME_VALUE(kCuptiContextEnds, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
SAME_VALUE(kCuptiEnter, CUPTI_API_ENTER);
SAME_VALUE(kCuptiTaken, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);

#define SAME_FIELD(Ours, ours, Theirs, theirs)                            \
  static_assert(offsetof(cuda::Ours, ours) == offsetof(Theirs, theirs) && \
                sizeof(cuda::Ours{}.ours) == sizeof(Theirs{}.theirs))
SAME_FIELD(ArrayShape, height, CUDA_ARRAY_DESCRIPTOR, Height);
SAME_FIELD(ArrayShape, format, CUDA_ARRAY_DESCRIPTOR, Format);
SAME_FIELD(ArrayShape, channels, CUDA_ARRAY_DESCRIPTOR, NumChannels);
SAME_FIELD(ArrayShape3D, depth, CUDA_ARRAY3D_DESCRIPTOR, Depth);
SAME_FIELD(ArrayShape3D, format, CUDA_ARRAY3D_DESCRIPTOR, Format);
SAME_FIELD(ArrayShape3D, channels, CUDA_ARRAY3D_DESCRIPTOR, NumChannels);
SAME_FIELD(ArrayShape3D, flags, CUDA_ARRAY3D_DESCRIPTOR, Flags);
SAME_FIELD(AllocationProperties, location_type, CUmemAllocationProp, location.type);
SAME_FIELD(AllocationProperties, location_id, CUmemAllocationProp, location.id);
SAME_FIELD(CuptiCall, site, CUpti_CallbackData, callbackSite);
SAME_FIELD(CuptiCall, parameters, CUpti_CallbackData, functionParams);
SAME_FIELD(CuptiCall, result, CUpti_CallbackData, functionReturnValue);
SAME_FIELD(CuptiCall, context, CUpti_CallbackData, context);
SAME_FIELD(CuptiResource, context, CUpti_ResourceData, context);

}  // namespace
}  // namespace memvigil::device
