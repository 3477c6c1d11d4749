#pragma once

#include <cstddef>
#include <cstdint>

// The little of CUDA's and CUPTI's ABI that the hooks need, so that they build without the toolkit.
// test/device/signatures.cc holds all of it against the real headers.
namespace memvigil::cuda {

using Result = int;  // the driver and the runtime agree on these two values
inline constexpr Result kSuccess = 0;
inline constexpr Result kOutOfMemory = 2;
inline constexpr Result kNotInitialized = 3;

using Address = uint64_t;
using Handle = uint64_t;  // a context, stream, pool, array or physical allocation

inline constexpr int kNewestCheckedVersion = 13050;
inline constexpr int kFirstUnknownVersion = 14000;
inline constexpr uint64_t kPerThreadLookup = 2;
inline constexpr Handle kPerThreadStream = 2;
inline constexpr int kRelaxedCapture = 2;
inline constexpr int kLocationDevice = 1;
inline constexpr unsigned kMemoryTypeHost = 1;
inline constexpr int kPointerMemoryType = 2;
inline constexpr int kPointerIsManaged = 8;
inline constexpr int kPointerDevice = 9;
inline constexpr int kPointerPool = 17;
inline constexpr int kPoolReserved = 5;
inline constexpr int kDeviceIsIntegrated = 18;
inline constexpr int kGraphReserved = 2;
inline constexpr unsigned kArrayLayered = 0x01;
inline constexpr unsigned kArrayCubemap = 0x04;
inline constexpr unsigned kArraySparse = 0x40;
inline constexpr unsigned kArrayDeferred = 0x80;
inline constexpr int kFormatUnsigned16 = 0x02;
inline constexpr int kFormatUnsigned32 = 0x03;
inline constexpr int kFormatSigned16 = 0x09;
inline constexpr int kFormatSigned32 = 0x0a;
inline constexpr int kFormatHalf = 0x10;
inline constexpr int kFormatFloat = 0x20;

struct Uuid {
  unsigned char bytes[16];
};

struct ArrayShape {
  size_t width;
  size_t height;
  int format;
  unsigned channels;
};

struct ArrayShape3D {
  size_t width;
  size_t height;
  size_t depth;
  int format;
  unsigned channels;
  unsigned flags;
};

// The first fields alone.
struct AllocationProperties {
  int type;
  int handle_types;
  int location_type;
  int location_id;
};

inline constexpr int kCuptiDriverDomain = 1;
inline constexpr int kCuptiResourceDomain = 3;
inline constexpr uint32_t kCuptiContextEnds = 2;
inline constexpr int kCuptiEnter = 0;
inline constexpr int kCuptiTaken = 39;

struct CuptiCall {
  int site;
  const char* name;
  const void* parameters;
  const Result* result;
  const char* kernel;
  Handle context;
};

struct CuptiResource {
  Handle context;
};

}  // namespace memvigil::cuda

namespace memvigil::c10 {

struct Device {
  int8_t type;
  int8_t index;
};

inline constexpr int8_t kCuda = 1;

}  // namespace memvigil::c10
