#pragma once

#include <optional>

#include "device/captures.h"
#include "device/cuda_abi.h"
#include "device/refusal.h"
#include "model/domain.h"
#include "track/device_calls.h"
#include "track/device_ledger.h"

// What each hooked call means for the ledger. The runtime's, the driver's and CUPTI's view of a call share
// one struct. `done` runs after a success, and its parameters after the first are those of the call.
// A call that allocates also has `request`, which must not trust what the pointers point to.
namespace memvigil::device {

using Tick = DeviceLedger::Tick;

Request on_current_device(uint64_t bytes, bool bounded = true);
uint64_t saturating_product(uint64_t left, uint64_t right);
void enter_owned(cuda::Address address, std::optional<Domain> domain, DeviceLedger::Use use, uint64_t bytes);
void enter_stream_ordered(cuda::Address address, uint64_t bytes, cuda::Handle stream);
void enter_array(cuda::Handle array, const cuda::ArrayShape3D& shape, unsigned levels);
uint64_t array_bytes(cuda::ArrayShape3D shape, unsigned levels);
void leave(DeviceLedger::Space space, uint64_t key, Tick began);

struct Alloc {
  static Request request(cuda::Address*, size_t bytes) { return on_current_device(bytes); }
  static void done(Tick, cuda::Address* address, size_t bytes);
};

template <typename... ElementSize>
struct AllocPitch {
  static Request request(cuda::Address*, size_t*, size_t width, size_t height, ElementSize...) {
    return on_current_device(saturating_product(width, height));
  }
  static void done(Tick began, cuda::Address* address, size_t* pitch, size_t, size_t height, ElementSize...) {
    Alloc::done(began, address, *pitch * height);
  }
};

struct AllocManaged {
  static Request request(cuda::Address*, size_t bytes, unsigned) { return on_current_device(bytes, false); }
  static void done(Tick, cuda::Address* address, size_t bytes, unsigned flags);
};

template <typename... Flags>
struct AllocPinned {
  static Request request(cuda::Address*, size_t bytes, Flags...) { return {Domain::pinned(), bytes}; }
  static void done(Tick, cuda::Address* address, size_t bytes, Flags...) {
    if (bytes != 0) enter_owned(*address, Domain::pinned(), DeviceLedger::Use::kPlain, bytes);
  }
};

// Unbounded, since the stream or the pool may belong to a larger device than the current one.
template <bool kPerThread>
struct AllocAsync {
  static Request request(cuda::Address*, size_t bytes, cuda::Handle) {
    return on_current_device(bytes, false);
  }
  static void done(Tick, cuda::Address* address, size_t bytes, cuda::Handle stream) {
    enter_stream_ordered(*address, bytes, named_stream(stream, kPerThread));
  }
};

template <bool kPerThread>
struct AllocFromPool {
  static Request request(cuda::Address*, size_t bytes, cuda::Handle, cuda::Handle) {
    return on_current_device(bytes, false);
  }
  static void done(Tick, cuda::Address* address, size_t bytes, cuda::Handle, cuda::Handle stream) {
    enter_stream_ordered(*address, bytes, named_stream(stream, kPerThread));
  }
};

// A captured free needs no care: it takes only a graph's address, which the ledger never held.
template <typename... Stream>
struct Free {
  static void done(Tick began, cuda::Address address, Stream...) {
    leave(DeviceLedger::Space::kAddress, address, began);
  }
};

struct TrimPool {
  static void done(Tick, cuda::Handle pool, size_t bytes_to_keep);
};

struct DestroyPool {
  static void done(Tick, cuda::Handle pool);
};

struct CreatePhysical {
  static Request request(cuda::Handle*, size_t bytes, const cuda::AllocationProperties* where, uint64_t);
  static void done(Tick, cuda::Handle* handle, size_t bytes, const cuda::AllocationProperties* where,
                   uint64_t);
};

struct ReleasePhysical {
  static void done(Tick began, cuda::Handle handle);
};

struct RetainPhysical {
  static void done(Tick, cuda::Handle* handle, cuda::Address address);
};

struct Map {
  static void done(Tick, cuda::Address address, size_t bytes, size_t offset, cuda::Handle handle, uint64_t);
};

struct Unmap {
  static void done(Tick began, cuda::Address address, size_t bytes);
};

struct FreeAddresses {
  static void done(Tick, cuda::Address address, size_t bytes);
};

inline cuda::ArrayShape3D in_three_dimensions(const cuda::ArrayShape3D& shape) { return shape; }
inline cuda::ArrayShape3D in_three_dimensions(const cuda::ArrayShape& shape) {
  return {shape.width, shape.height, 0, shape.format, shape.channels, 0};
}

template <typename Shape>
struct CreateArray {
  static Request request(cuda::Handle*, const Shape* shape) {
    return on_current_device(shape != nullptr ? array_bytes(in_three_dimensions(*shape), 1) : 0, false);
  }
  static void done(Tick, cuda::Handle* array, const Shape* shape) {
    enter_array(*array, in_three_dimensions(*shape), 1);
  }
};

struct CreateMipmap {
  static Request request(cuda::Handle*, const cuda::ArrayShape3D* shape, unsigned levels) {
    return on_current_device(shape != nullptr ? array_bytes(*shape, levels) : 0, false);
  }
  static void done(Tick, cuda::Handle* array, const cuda::ArrayShape3D* shape, unsigned levels) {
    enter_array(*array, *shape, levels);
  }
};

struct DestroyArray {
  static void done(Tick began, cuda::Handle array) { leave(DeviceLedger::Space::kArray, array, began); }
};

template <bool kPerThread>
struct BeginCapture {
  static void done(Tick, cuda::Handle stream, int /*mode*/) {
    begin_capture(named_stream(stream, kPerThread));
  }
};

template <bool kPerThread>
struct EndCapture {
  static constexpr bool kCountsOnFailure = true;  // a capture that was spoilt ends with an error
  static void done(Tick, cuda::Handle stream, cuda::Handle*) {
    end_capture(named_stream(stream, kPerThread));
  }
};

struct LaunchGraph {
  static void done(Tick, cuda::Handle graph, cuda::Handle stream);
};

struct TrimGraphs {
  static void done(Tick, int ordinal);
};

struct DestroyContext {
  static void done(Tick began, cuda::Handle context);
};

struct RetainPrimary {
  static Request request(cuda::Handle*, int ordinal);  // for 0 bytes, since a context's size is not known
  static void done(Tick, cuda::Handle* context, int ordinal);
};

struct ReleasePrimary {
  static void done(Tick began, int ordinal);
};

struct ResetPrimary {
  static void done(Tick began, int ordinal);
};

// These mean nothing for the ledger, but may wait for the device. A launch does once the queue is full.
template <typename... Parameters>
struct Blocking {
  using Definition = cuda::Result (*)(Parameters...);
  static cuda::Result wrap(Definition definition, Parameters... arguments) {
    enter_device_call();
    const cuda::Result result = definition(arguments...);
    leave_device_call();
    return result;
  }
};

using BlocksOnHandle = Blocking<cuda::Handle>;
template <typename... Stream>
using Copy = Blocking<cuda::Address, cuda::Address, size_t, Stream...>;
using LaunchKernel = Blocking<cuda::Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                              unsigned, cuda::Handle, cuda::Address, cuda::Address>;
using LaunchKernelEx = Blocking<cuda::Address, cuda::Handle, cuda::Address, cuda::Address>;

// cuGetProcAddress has no meaning for the ledger. See hooked.cc.
template <typename... Status>
struct GetProcAddress {
  using Lookup = cuda::Result (*)(const char* name, void** function, int version, uint64_t flags, Status...);
};

// PyTorch calls these two with its allocator's mutex held. `bytes` is negative for a free.

struct ReportTensor {
  static void told(void* address, int64_t bytes, size_t allocated, size_t reserved, c10::Device device);
};

struct ReportNoTensor {
  static void told(int64_t bytes, size_t allocated, size_t reserved, c10::Device device);
};

}  // namespace memvigil::device
