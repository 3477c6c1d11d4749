#pragma once

// The driver's functions that memvigil itself calls: QUERY(symbol, parameters...).
// clang-format off
#define MEMVIGIL_DRIVER_QUERIES(QUERY) \
  QUERY(cuCtxGetCurrent, cuda::Handle*) \
  QUERY(cuCtxGetDevice, int*) \
  QUERY(cuDeviceGetAttribute, int*, int, int) \
  QUERY(cuDeviceGetGraphMemAttribute, int, int, void*) \
  QUERY(cuDeviceGetUuid_v2, cuda::Uuid*, int) \
  QUERY(cuDevicePrimaryCtxGetState, int, unsigned*, int*) \
  QUERY(cuDeviceTotalMem_v2, size_t*, int) \
  QUERY(cuMemGetInfo_v2, size_t*, size_t*) \
  QUERY(cuMemPoolGetAttribute, cuda::Handle, int, void*) \
  QUERY(cuPointerGetAttributes, unsigned, int*, void**, cuda::Address) \
  QUERY(cuStreamIsCapturing, cuda::Handle, int*) \
  QUERY(cuThreadExchangeStreamCaptureMode, int*)
// clang-format on
