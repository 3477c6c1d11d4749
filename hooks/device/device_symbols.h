#pragma once

// Every hooked function of CUDA and PyTorch: its symbol, its struct in calls.h and its number of arguments.
// clang-format off

// Then: the name and the first version under which cuGetProcAddress hands it out, and its CUPTI callback.
// Of the lines that match a lookup, the last one wins. cuMemHostRegister is absent: its pages are the host's.
#define MEMVIGIL_DRIVER_SYMBOLS(X) \
  X(cuGetProcAddress, GetProcAddress<>, 4, cuGetProcAddress, 11030, 0) \
  X(cuGetProcAddress_v2, GetProcAddress<int*>, 5, cuGetProcAddress, 12000, 0) \
  X(cuMemAlloc_v2, Alloc, 2, cuMemAlloc, 3020, 243) \
  X(cuMemAllocPitch_v2, AllocPitch<unsigned>, 5, cuMemAllocPitch, 3020, 244) \
  X(cuMemAllocManaged, AllocManaged, 3, cuMemAllocManaged, 6000, 371) \
  X(cuMemFree_v2, Free<>, 1, cuMemFree, 3020, 245) \
  X(cuMemAllocAsync, AllocAsync<false>, 3, cuMemAllocAsync, 11020, 598) \
  X(cuMemAllocAsync_ptsz, AllocAsync<true>, 3, cuMemAllocAsync, 11020, 599) \
  X(cuMemAllocFromPoolAsync, AllocFromPool<false>, 4, cuMemAllocFromPoolAsync, 11020, 611) \
  X(cuMemAllocFromPoolAsync_ptsz, AllocFromPool<true>, 4, cuMemAllocFromPoolAsync, 11020, 612) \
  X(cuMemFreeAsync, Free<cuda::Handle>, 2, cuMemFreeAsync, 11020, 600) \
  X(cuMemFreeAsync_ptsz, Free<cuda::Handle>, 2, cuMemFreeAsync, 11020, 601) \
  X(cuMemPoolTrimTo, TrimPool, 2, cuMemPoolTrimTo, 11020, 602) \
  X(cuMemPoolDestroy, DestroyPool, 1, cuMemPoolDestroy, 11020, 608) \
  X(cuMemCreate, CreatePhysical, 4, cuMemCreate, 10020, 549) \
  X(cuMemRelease, ReleasePhysical, 1, cuMemRelease, 10020, 550) \
  X(cuMemRetainAllocationHandle, RetainPhysical, 2, cuMemRetainAllocationHandle, 11000, 565) \
  X(cuMemMap, Map, 5, cuMemMap, 10020, 551) \
  X(cuMemUnmap, Unmap, 2, cuMemUnmap, 10020, 552) \
  X(cuMemAddressFree, FreeAddresses, 2, cuMemAddressFree, 10020, 548) \
  X(cuMemAllocHost_v2, AllocPinned<>, 2, cuMemAllocHost, 3020, 294) \
  X(cuMemHostAlloc, AllocPinned<unsigned>, 3, cuMemHostAlloc, 2020, 39) \
  X(cuMemFreeHost, Free<>, 1, cuMemFreeHost, 2000, 38) \
  X(cuArrayCreate_v2, CreateArray<cuda::ArrayShape>, 2, cuArrayCreate, 3020, 272) \
  X(cuArray3DCreate_v2, CreateArray<cuda::ArrayShape3D>, 2, cuArray3DCreate, 3020, 274) \
  X(cuMipmappedArrayCreate, CreateMipmap, 3, cuMipmappedArrayCreate, 5000, 347) \
  X(cuArrayDestroy, DestroyArray, 1, cuArrayDestroy, 2000, 89) \
  X(cuMipmappedArrayDestroy, DestroyArray, 1, cuMipmappedArrayDestroy, 5000, 349) \
  X(cuStreamBeginCapture_v2, BeginCapture<false>, 2, cuStreamBeginCapture, 10010, 539) \
  X(cuStreamBeginCapture_v2_ptsz, BeginCapture<true>, 2, cuStreamBeginCapture, 10010, 540) \
  X(cuStreamEndCapture, EndCapture<false>, 2, cuStreamEndCapture, 10000, 497) \
  X(cuStreamEndCapture_ptsz, EndCapture<true>, 2, cuStreamEndCapture, 10000, 498) \
  X(cuGraphLaunch, LaunchGraph, 2, cuGraphLaunch, 10000, 514) \
  X(cuGraphLaunch_ptsz, LaunchGraph, 2, cuGraphLaunch, 10000, 515) \
  X(cuDeviceGraphMemTrim, TrimGraphs, 1, cuDeviceGraphMemTrim, 11040, 640) \
  X(cuCtxDestroy, DestroyContext, 1, cuCtxDestroy, 2000, 11) \
  X(cuCtxDestroy_v2, DestroyContext, 1, cuCtxDestroy, 4000, 322) \
  X(cuDevicePrimaryCtxRetain, RetainPrimary, 2, cuDevicePrimaryCtxRetain, 7000, 386) \
  X(cuDevicePrimaryCtxRelease, ReleasePrimary, 1, cuDevicePrimaryCtxRelease, 7000, 387) \
  X(cuDevicePrimaryCtxRelease_v2, ReleasePrimary, 1, cuDevicePrimaryCtxRelease, 11000, 544) \
  X(cuDevicePrimaryCtxReset, ResetPrimary, 1, cuDevicePrimaryCtxReset, 7000, 389) \
  X(cuDevicePrimaryCtxReset_v2, ResetPrimary, 1, cuDevicePrimaryCtxReset, 11000, 545) \
  X(cuCtxSynchronize, Blocking<>, 0, cuCtxSynchronize, 2000, 0) \
  X(cuCtxSynchronize_v2, BlocksOnHandle, 1, cuCtxSynchronize, 13000, 0) \
  X(cuStreamSynchronize, BlocksOnHandle, 1, cuStreamSynchronize, 2000, 0) \
  X(cuStreamSynchronize_ptsz, BlocksOnHandle, 1, cuStreamSynchronize, 2000, 0) \
  X(cuEventSynchronize, BlocksOnHandle, 1, cuEventSynchronize, 2000, 0) \
  X(cuMemcpy, Copy<>, 3, cuMemcpy, 4000, 0) \
  X(cuMemcpy_ptds, Copy<>, 3, cuMemcpy, 4000, 0) \
  X(cuMemcpyAsync, Copy<cuda::Handle>, 4, cuMemcpyAsync, 4000, 0) \
  X(cuMemcpyAsync_ptsz, Copy<cuda::Handle>, 4, cuMemcpyAsync, 4000, 0) \
  X(cuMemcpyHtoD_v2, Copy<>, 3, cuMemcpyHtoD, 3020, 0) \
  X(cuMemcpyHtoD_v2_ptds, Copy<>, 3, cuMemcpyHtoD, 3020, 0) \
  X(cuMemcpyHtoDAsync_v2, Copy<cuda::Handle>, 4, cuMemcpyHtoDAsync, 3020, 0) \
  X(cuMemcpyHtoDAsync_v2_ptsz, Copy<cuda::Handle>, 4, cuMemcpyHtoDAsync, 3020, 0) \
  X(cuMemcpyDtoH_v2, Copy<>, 3, cuMemcpyDtoH, 3020, 0) \
  X(cuMemcpyDtoH_v2_ptds, Copy<>, 3, cuMemcpyDtoH, 3020, 0) \
  X(cuMemcpyDtoHAsync_v2, Copy<cuda::Handle>, 4, cuMemcpyDtoHAsync, 3020, 0) \
  X(cuMemcpyDtoHAsync_v2_ptsz, Copy<cuda::Handle>, 4, cuMemcpyDtoHAsync, 3020, 0) \
  X(cuLaunchKernel, LaunchKernel, 11, cuLaunchKernel, 4000, 0) \
  X(cuLaunchKernel_ptsz, LaunchKernel, 11, cuLaunchKernel, 4000, 0) \
  X(cuLaunchKernelEx, LaunchKernelEx, 4, cuLaunchKernelEx, 11060, 0) \
  X(cuLaunchKernelEx_ptsz, LaunchKernelEx, 4, cuLaunchKernelEx, 11060, 0)

// The runtime's copies, launches and other allocators, such as cudaMalloc3D, are seen when they reach the driver.
#define MEMVIGIL_RUNTIME_SYMBOLS(X) \
  X(cudaMalloc, Alloc, 2) \
  X(cudaMallocPitch, AllocPitch<>, 4) \
  X(cudaMallocManaged, AllocManaged, 3) \
  X(cudaFree, Free<>, 1) \
  X(cudaMallocAsync, AllocAsync<false>, 3) \
  X(cudaMallocAsync_ptsz, AllocAsync<true>, 3) \
  X(cudaMallocFromPoolAsync, AllocFromPool<false>, 4) \
  X(cudaMallocFromPoolAsync_ptsz, AllocFromPool<true>, 4) \
  X(cudaFreeAsync, Free<cuda::Handle>, 2) \
  X(cudaFreeAsync_ptsz, Free<cuda::Handle>, 2) \
  X(cudaMallocHost, AllocPinned<>, 2) \
  X(cudaHostAlloc, AllocPinned<unsigned>, 3) \
  X(cudaDeviceSynchronize, Blocking<>, 0) \
  X(cudaStreamSynchronize, BlocksOnHandle, 1) \
  X(cudaStreamSynchronize_ptsz, BlocksOnHandle, 1) \
  X(cudaEventSynchronize, BlocksOnHandle, 1) \
  X(cudaFreeHost, Free<>, 1)

// c10::reportMemoryUsageToProfiler, and both spellings of c10::reportOutOfMemoryToProfiler.
// Then c10::alloc_cpu and c10::free_cpu, whose structs are in cpu_tensors.h, and the steps of optimizers.h.
#define MEMVIGIL_TORCH_SYMBOLS(X) \
  X(_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE, ReportTensor, 5) \
  X(_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE, ReportNoTensor, 4) \
  X(_ZN3c1027reportOutOfMemoryToProfilerEmmmNS_6DeviceE, ReportNoTensor, 4) \
  X(_ZN3c109alloc_cpuEm, AllocateCpuTensor, 1) \
  X(_ZN3c108free_cpuEPv, FreeCpuTensor, 1) \
  X(_ZN5torch5optim3SGD4stepESt8functionIFN2at6TensorEvEE, OptimizerStep, 2) \
  X(_ZN5torch5optim4Adam4stepESt8functionIFN2at6TensorEvEE, OptimizerStep, 2) \
  X(_ZN5torch5optim5AdamW4stepESt8functionIFN2at6TensorEvEE, OptimizerStep, 2) \
  X(_ZN5torch5optim7Adagrad4stepESt8functionIFN2at6TensorEvEE, OptimizerStep, 2) \
  X(_ZN5torch5optim7RMSprop4stepESt8functionIFN2at6TensorEvEE, OptimizerStep, 2) \
  X(_ZN5torch5optim5LBFGS4stepESt8functionIFN2at6TensorEvEE, OptimizerStep, 2)

// What finds the functions above: see lookup.cc and ../rebinding.cc. The last is for ../standing_aside.cc.
#define MEMVIGIL_LOADER_SYMBOLS(X) \
  X(dlsym) \
  X(__gmon_start__) \
  X(dl_iterate_phdr)

// clang-format on

#define MEMVIGIL_DEVICE_SYMBOLS(X) \
  MEMVIGIL_DRIVER_SYMBOLS(X) MEMVIGIL_RUNTIME_SYMBOLS(X) MEMVIGIL_TORCH_SYMBOLS(X)
