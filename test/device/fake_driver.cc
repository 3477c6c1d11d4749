// A libcuda.so.1 with finite memory, and the error and lifetime rules that cuda.h documents.
// Device addresses are reused at once, and cannot be dereferenced.

#define __CUDA_API_VERSION_INTERNAL  // declares every ABI by its own
                                     // name
#include <cuda.h>
#include <cupti_driver_cbid.h>
#include <fcntl.h>
#include <generated_cuda_meta.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>
#include <numeric>
#include <set>
#include <string>
#include <utility>

#include "fake_gpu.h"

struct CUctx_st {
  int device;
  bool active;
  int retained;
};

struct CUmemPoolHandle_st {
  int device;  // -1 for host memory
  size_t used;
  size_t reserved;
};

struct CUgraph_st {
  size_t bytes;
};

struct CUstream_st {
  int device;
  CUgraph capture;
};

namespace {

constexpr size_t kMiB = 1 << 20;
constexpr size_t kContextBytes = 8 * kMiB;
constexpr size_t kGranularity = 2 * kMiB;
constexpr int kHost = -1;

enum class Kind { kPlain, kManaged, kPinned, kPooled, kArray, kGraph, kReservation };

struct Block {
  Kind kind;
  int device;
  size_t bytes;
  CUcontext owner = nullptr;
  CUmemoryPool pool = nullptr;
};

struct Physical {
  int device;
  size_t bytes;
  int references = 1;
  int mappings = 0;
};

struct Mapping {
  size_t bytes;
  CUmemGenericAllocationHandle handle;
};

struct Driver {
  std::recursive_mutex mutex;
  bool initialised = false;
  int contexts_created = 0;
  int captures = 0;
  int violations = 0;
  void (*tracer)(const FakeCall&) = nullptr;
  CUctx_st primary[kFakeGpus]{{0}, {1}};
  CUmemPoolHandle_st default_pools[kFakeGpus]{{0}, {1}};
  size_t graph_bytes[kFakeGpus]{};
  std::map<int, size_t> taken;  // by device
  std::map<CUdeviceptr, Block> blocks;
  std::multimap<size_t, CUdeviceptr> spare_addresses;
  CUdeviceptr next_address = 0x200000000000;
  std::map<CUmemGenericAllocationHandle, Physical> physical;
  std::map<CUdeviceptr, Mapping> mappings;
  std::set<void*> registered;
};

Driver& driver = *new Driver;
thread_local CUcontext current = nullptr;
thread_local bool in_tracer = false;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

size_t setting(const char* name, size_t otherwise) {
  const char* text = std::getenv(name);
  return (text != nullptr ? std::strtoull(text, nullptr, 10) : otherwise) * kMiB;
}

// CUDA_VISIBLE_DEVICES may be "1" or "1,0".
int gpu_of(int device) {
  static const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible != nullptr && *visible == '1' ? 1 - device : device;
}

bool is_unified() { return std::getenv("FAKE_UNIFIED") != nullptr; }

size_t host_bytes() {
  size_t size = 0;
  size_t resident = 0;
  size_t of_files = 0;
  std::ifstream("/proc/self/statm") >> size >> resident >> of_files;
  return (resident - of_files) * getpagesize();
}

struct Sharer {
  std::atomic<int> pid;
  std::atomic<size_t> taken[kFakeGpus];
};

// Null if the GPUs are not shared.
Sharer* sharers() {
  static Sharer* const table = []() -> Sharer* {
    const char* path = std::getenv("FAKE_GPU_SHARED");
    if (path == nullptr) return nullptr;
    const int file = open(path, O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, sizeof(Sharer) * kFakeSharers) != 0) std::abort();
    void* mapped = mmap(nullptr, sizeof(Sharer) * kFakeSharers, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return static_cast<Sharer*>(mapped);
  }();
  return table;
}

void tell_sharers() {
  for (int index = 0; sharers() != nullptr && index < kFakeSharers; ++index) {
    Sharer& sharer = sharers()[index];
    if (int holder = 0; !sharer.pid.compare_exchange_strong(holder, getpid()) && holder != getpid()) continue;
    for (int gpu = 0; gpu < kFakeGpus; ++gpu) sharer.taken[gpu] = driver.taken[gpu_of(gpu)];
    return;
  }
}

size_t taken_by_sharers(int gpu) {
  int pids[kFakeSharers];
  size_t bytes[kFakeSharers];
  return std::accumulate(bytes, bytes + fakeSharers(gpu, pids, bytes), size_t{0});
}

std::atomic<bool> device_is_held = false;

CUresult wait_for_device() {
  while (device_is_held) {
  }
  return CUDA_SUCCESS;
}

size_t free_on(int device) {
  const size_t taken = driver.taken[device] + fakeNeighbourBytes(gpu_of(device)) +
                       (device != kHost ? taken_by_sharers(gpu_of(device)) : 0) +
                       (is_unified() ? host_bytes() : 0);
  return fakeCapacity() - std::min(fakeCapacity(), taken);
}

size_t resident_managed(int device) {
  size_t bytes = 0;
  for (const auto& [address, block] : driver.blocks)
    bytes += block.kind == Kind::kManaged && block.device == device ? block.bytes : 0;
  return std::min(bytes, free_on(device));
}

void trace(const FakeCall& call) {
  if (driver.tracer == nullptr) return;
  const bool was_in_tracer = std::exchange(in_tracer, true);
  driver.tracer(call);
  in_tracer = was_in_tracer;
}

bool take(int device, size_t bytes) {
  if (bytes > free_on(device)) return false;
  driver.taken[device] += bytes;
  return true;
}

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

CUdeviceptr place(const Block& block) {
  CUdeviceptr address = driver.next_address;
  const size_t span = round_up(block.bytes, kGranularity);
  if (block.kind == Kind::kPinned) {
    // As the real driver does.
    address = reinterpret_cast<CUdeviceptr>(
        mmap(nullptr, block.bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0));
  } else if (auto spare = driver.spare_addresses.extract(span)) {
    address = spare.mapped();
  } else {
    driver.next_address += span;
  }
  driver.blocks.emplace(address, block);
  return address;
}

bool takes_memory(Kind kind) { return kind == Kind::kPlain || kind == Kind::kPinned || kind == Kind::kArray; }

void discard(CUdeviceptr address) {
  const Block block = driver.blocks.extract(address).mapped();
  if (takes_memory(block.kind)) driver.taken[block.device] -= block.bytes;
  if (block.pool != nullptr) block.pool->used -= block.bytes;
  if (block.kind == Kind::kPinned) {
    munmap(reinterpret_cast<void*>(address), block.bytes);
  } else {
    driver.spare_addresses.emplace(round_up(block.bytes, kGranularity), address);
  }
}

CUresult context_state() {
  if (current == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  return current->active ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

template <typename Out>
CUresult allocate(Out* out, Kind kind, size_t bytes) {
  if (context_state() != CUDA_SUCCESS) return context_state();
  if (out == nullptr || bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  const int device = kind == Kind::kPinned ? kHost : current->device;
  if (takes_memory(kind) ? !take(device, bytes) : bytes > 16 * fakeCapacity())
    return CUDA_ERROR_OUT_OF_MEMORY;
  *out = reinterpret_cast<Out>(place({kind, device, bytes, current}));
  return CUDA_SUCCESS;
}

template <typename Pointer>
CUresult release(Pointer pointer, std::initializer_list<Kind> kinds) {
  const auto block = driver.blocks.find(reinterpret_cast<CUdeviceptr>(pointer));
  if (block == driver.blocks.end() || std::ranges::count(kinds, block->second.kind) == 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  discard(block->first);
  return CUDA_SUCCESS;
}

CUresult release_device(CUdeviceptr address) {
  return address == 0 ? CUDA_SUCCESS
                      : release(address, {Kind::kPlain, Kind::kManaged, Kind::kPooled, Kind::kGraph});
}

// The default streams are small numbers. Only the per-thread one can be captured.
CUstream resolve(CUstream stream, bool per_thread) {
  thread_local CUstream_st defaults[2];
  if (reinterpret_cast<uintptr_t>(stream) > 2) return stream;
  CUstream chosen = &defaults[stream == CU_STREAM_PER_THREAD || (stream == nullptr && per_thread) ? 1 : 0];
  chosen->device = current != nullptr ? current->device : 0;
  return chosen;
}

CUresult allocate_ordered(CUdeviceptr* out, size_t bytes, CUmemoryPool pool, CUstream stream) {
  if (context_state() != CUDA_SUCCESS) return context_state();
  if (pool == nullptr) pool = &driver.default_pools[stream->device];
  if (stream->capture != nullptr) {
    stream->capture->bytes += bytes;
    *out = place({Kind::kGraph, pool->device, bytes});
    return CUDA_SUCCESS;
  }
  const size_t lacking = bytes - std::min(bytes, pool->reserved - pool->used);
  if (!take(pool->device, lacking)) return CUDA_ERROR_OUT_OF_MEMORY;
  pool->reserved += lacking;
  pool->used += bytes;
  *out = bytes == 0 ? 0 : place({Kind::kPooled, pool->device, bytes, nullptr, pool});
  return CUDA_SUCCESS;
}

CUresult release_ordered(CUdeviceptr address, CUstream stream) {
  if (stream->capture == nullptr) return release_device(address);
  const auto block = driver.blocks.find(address);
  return block != driver.blocks.end() && block->second.kind == Kind::kGraph ? CUDA_SUCCESS
                                                                            : CUDA_ERROR_INVALID_VALUE;
}

CUresult trim(CUmemoryPool pool, size_t keep) {
  const size_t kept = std::clamp(keep, pool->used, pool->reserved);
  driver.taken[pool->device] -= pool->reserved - kept;
  pool->reserved = kept;
  return CUDA_SUCCESS;
}

CUresult activate(CUcontext context) {
  if (context->active) return CUDA_SUCCESS;
  if (!take(context->device, kContextBytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  context->active = true;
  ++driver.contexts_created;
  return CUDA_SUCCESS;
}

// Stream-ordered and physical allocations have no owner, and survive.
CUresult tear_down(CUcontext context) {
  if (!context->active) return CUDA_SUCCESS;
  trace({.context = context});
  for (auto block = driver.blocks.begin(); block != driver.blocks.end();) {
    const auto doomed = block++;
    if (doomed->second.owner == context) discard(doomed->first);
  }
  context->active = false;
  driver.taken[context->device] -= kContextBytes;
  return CUDA_SUCCESS;
}

CUresult release_primary(CUdevice device) {
  CUcontext context = &driver.primary[device];
  if (context->retained == 0) return CUDA_ERROR_INVALID_CONTEXT;
  return --context->retained == 0 ? tear_down(context) : CUDA_SUCCESS;
}

void collect(CUmemGenericAllocationHandle handle) {
  const Physical& memory = driver.physical.at(handle);
  if (memory.references > 0 || memory.mappings > 0) return;
  driver.taken[memory.device] -= memory.bytes;
  driver.physical.erase(handle);
}

CUresult launch(CUgraphExec executable, CUstream stream) {
  const size_t bytes = reinterpret_cast<CUgraph>(executable)->bytes;
  size_t& reserved = driver.graph_bytes[stream->device];
  if (bytes > reserved && !take(stream->device, bytes - reserved)) return CUDA_ERROR_OUT_OF_MEMORY;
  reserved = std::max(reserved, bytes);
  return CUDA_SUCCESS;
}

int attribute_value(CUdevice_attribute attribute) {
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return 9;
  if (attribute == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) return 1;
  if (attribute == CU_DEVICE_ATTRIBUTE_INTEGRATED) return is_unified() ? 1 : 0;
  const bool is_size = attribute <= CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ||
                       attribute == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR;
  return is_size ? 1024 : 0;
}

// Every query counts as unsafe during a capture: cuda.h does not say which are.
void note_query() {
  if (driver.captures > 0 && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED) ++driver.violations;
}

template <typename Body>
CUresult locked(Body body) {
  const std::lock_guard lock(driver.mutex);
  if (in_tracer) ++driver.violations;
  const CUresult result = driver.initialised ? body() : CUDA_ERROR_NOT_INITIALIZED;
  tell_sharers();
  return result;
}

template <typename Parameters, typename Body>
CUresult traced(unsigned id, const Parameters& parameters, Body body) {
  CUresult result = CUDA_SUCCESS;
  trace({id, true, &parameters, &result, current});
  result = locked(body);
  trace({id, false, &parameters, &result, current});
  return result;
}

template <typename T, typename Value>
CUresult answer(T* out, Value value) {
  *out = value;
  return CUDA_SUCCESS;
}

}  // namespace

#define LIST(...) __VA_ARGS__
// A function that CUPTI can trace, and one that it need not.
#define TRACED(name, parameters, arguments, ...)                                                        \
  CUresult name parameters {                                                                            \
    return traced(CUPTI_DRIVER_TRACE_CBID_##name, name##_params{LIST arguments}, [&] { __VA_ARGS__; }); \
  }
#define PLAIN(name, parameters, ...)     \
  CUresult name parameters {             \
    return locked([&] { __VA_ARGS__; }); \
  }

// clang-format off
extern "C" {

size_t fakeCapacity() { static const size_t bytes = setting("FAKE_GPU_MIB", 1024); return bytes; }
size_t fakeNeighbourBytes(int gpu) { static const size_t bytes = setting("FAKE_NEIGHBOUR_MIB", 0); return gpu == 1 ? bytes : 0; }
int fakeContextsCreated() { return driver.contexts_created; }
int fakeViolations() { return driver.violations; }
void fakeSetTracer(void (*tracer)(const FakeCall&)) { driver.tracer = tracer; }
int fakeDeviceOf(CUcontext context) { return context->device; }

void fakeHoldDevice(int is_held) { device_is_held = is_held != 0; }

int fakeSharers(int gpu, int* pids, size_t* bytes) {
  int count = 0;
  for (int index = 0; sharers() != nullptr && index < kFakeSharers; ++index) {
    const int pid = sharers()[index].pid;
    if (pid == 0 || pid == getpid() || kill(pid, 0) != 0) continue;
    pids[count] = pid;
    bytes[count++] = sharers()[index].taken[gpu];
  }
  return count;
}

size_t fakeResidentManagedBytes(int gpu) {
  const std::lock_guard lock(driver.mutex);
  return resident_managed(gpu_of(gpu));
}

size_t fakeProcessBytes(int gpu) {
  const std::lock_guard lock(driver.mutex);
  return driver.taken[gpu_of(gpu)];
}

size_t fakeLiveBytes(int device) {
  const std::lock_guard lock(driver.mutex);
  size_t bytes = device >= 0 ? driver.graph_bytes[device] : 0;
  for (const auto& [address, block] : driver.blocks) {
    if (block.device == device && block.kind != Kind::kGraph && block.kind != Kind::kReservation) bytes += block.bytes;
  }
  for (const auto& [handle, memory] : driver.physical) bytes += memory.device == device ? memory.bytes : 0;
  return bytes;
}

CUresult cuInit(unsigned /*flags*/) { return answer(&driver.initialised, true); }
CUresult cuDriverGetVersion(int* version) { return answer(version, 13020); }
CUresult cuGetExportTable(const void** /*table*/, const CUuuid* /*id*/) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuGetErrorString(CUresult /*error*/, const char** text) { return answer(text, "an error of the fake driver"); }

CUresult cuCtxSynchronize() { return wait_for_device(); }
CUresult cuStreamSynchronize(CUstream) { return wait_for_device(); }
CUresult cuEventSynchronize(CUevent) { return wait_for_device(); }
CUresult cuMemcpyDtoH_v2(void*, CUdeviceptr, size_t) { return wait_for_device(); }
// It checks that the arguments on the stack arrive.
CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned z, unsigned shared, CUstream, void**, void** extra) {
  return z == 1 && shared == 0 && extra == nullptr ? wait_for_device() : CUDA_ERROR_INVALID_VALUE;
}

PLAIN(cuDeviceGetCount, (int* count), return answer(count, kFakeGpus))
PLAIN(cuDeviceGet, (CUdevice* device, int ordinal), return answer(device, ordinal))
PLAIN(cuDeviceGetAttribute, (int* value, CUdevice_attribute attribute, CUdevice), return answer(value, attribute_value(attribute)))
PLAIN(cuDeviceTotalMem_v2, (size_t* bytes, CUdevice), return answer(bytes, fakeCapacity()))
PLAIN(cuDeviceGetUuid_v2, (CUuuid* uuid, CUdevice device),
  for (int index = 0; index < 16; ++index) uuid->bytes[index] = static_cast<char>(0x0f * index + gpu_of(device));
  return CUDA_SUCCESS)

PLAIN(cuCtxCreate_v2, (CUcontext* context, unsigned, CUdevice device),
  *context = current = new CUctx_st{device};
  return activate(current))
PLAIN(cuCtxSetCurrent, (CUcontext context), return answer(&current, context))
PLAIN(cuCtxGetCurrent, (CUcontext* context), return answer(context, current))
PLAIN(cuCtxGetDevice, (CUdevice* device), return current != nullptr ? answer(device, current->device) : context_state())
TRACED(cuCtxDestroy, (CUcontext context), (context), return tear_down(context))
TRACED(cuCtxDestroy_v2, (CUcontext context), (context), return tear_down(context))
TRACED(cuDevicePrimaryCtxRetain, (CUcontext* context, CUdevice device), (context, device),
  if (activate(&driver.primary[device]) != CUDA_SUCCESS) return CUDA_ERROR_OUT_OF_MEMORY;
  ++driver.primary[device].retained;
  return answer(context, &driver.primary[device]))
TRACED(cuDevicePrimaryCtxRelease, (CUdevice device), (device), return release_primary(device))
TRACED(cuDevicePrimaryCtxRelease_v2, (CUdevice device), (device), return release_primary(device))
TRACED(cuDevicePrimaryCtxReset, (CUdevice device), (device), return tear_down(&driver.primary[device]))
TRACED(cuDevicePrimaryCtxReset_v2, (CUdevice device), (device), return tear_down(&driver.primary[device]))
PLAIN(cuDevicePrimaryCtxGetState, (CUdevice device, unsigned* flags, int* active),
  *flags = 0;
  return answer(active, driver.primary[device].active))

// A module's one array, as in ".global .b8 table[1024];", becomes a part of the context.
PLAIN(cuModuleLoadData, (CUmodule* module, const void* image),
  const char* size = std::strchr(static_cast<const char*>(image), '[');
  if (context_state() != CUDA_SUCCESS) return context_state();
  if (!take(current->device, size != nullptr ? std::strtoull(size + 1, nullptr, 10) : 0)) return CUDA_ERROR_OUT_OF_MEMORY;
  return answer(module, nullptr))
PLAIN(cuModuleGetGlobal_v2, (CUdeviceptr* address, size_t*, CUmodule, const char*), return answer(address, 1U))

// Stands for PyTorch's function, which keeps a cuDNN graph for each shape of attention.
void run_cudnn_SDP_fprop(int length) {
  static std::map<int, std::string> graphs;
  graphs.try_emplace(length, kMiB / 2, 'g');
}

PLAIN(cuMemGetInfo_v2, (size_t* free, size_t* total),
  note_query();
  if (context_state() != CUDA_SUCCESS) return context_state();
  *total = fakeCapacity();
  return answer(free, free_on(current->device) - resident_managed(current->device)))
PLAIN(cuMemAlloc, (CUdeviceptr_v1* address, unsigned), return answer(address, 32U))
TRACED(cuMemAlloc_v2, (CUdeviceptr* address, size_t bytes), (address, bytes), return allocate(address, Kind::kPlain, bytes))
TRACED(cuMemAllocPitch_v2, (CUdeviceptr* address, size_t* pitch, size_t width, size_t height, unsigned element),
  (address, pitch, width, height, element),
  *pitch = round_up(width, 512);
  return allocate(address, Kind::kPlain, *pitch * height))
TRACED(cuMemAllocManaged, (CUdeviceptr* address, size_t bytes, unsigned flags), (address, bytes, flags),
  return allocate(address, Kind::kManaged, bytes))
TRACED(cuMemFree_v2, (CUdeviceptr address), (address), return release_device(address))

TRACED(cuMemAllocHost_v2, (void** address, size_t bytes), (address, bytes), return allocate(address, Kind::kPinned, bytes))
TRACED(cuMemHostAlloc, (void** address, size_t bytes, unsigned flags), (address, bytes, flags),
  return allocate(address, Kind::kPinned, bytes))
TRACED(cuMemFreeHost, (void* address), (address), return release(address, {Kind::kPinned}))
TRACED(cuMemHostRegister_v2, (void* address, size_t bytes, unsigned flags), (address, bytes, flags),
  return driver.registered.insert(address).second ? CUDA_SUCCESS : CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)
TRACED(cuMemHostUnregister, (void* address), (address),
  return driver.registered.erase(address) != 0 ? CUDA_SUCCESS : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED)

// Of floats alone.
TRACED(cuArrayCreate_v2, (CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape), (array, shape),
  return allocate(array, Kind::kArray, shape->Width * shape->Height * shape->NumChannels * sizeof(float)))
TRACED(cuArray3DCreate_v2, (CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape), (array, shape),
  return allocate(array, Kind::kArray, shape->Width * shape->Height * shape->Depth * shape->NumChannels * sizeof(float)))
TRACED(cuMipmappedArrayCreate, (CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels),
  (array, shape, levels),
  size_t texels = 0;
  for (unsigned level = 0; level < levels; ++level) texels += (shape->Width >> level) * (shape->Height >> level);
  return allocate(array, Kind::kArray, texels * shape->NumChannels * sizeof(float)))
TRACED(cuArrayDestroy, (CUarray array), (array), return release(array, {Kind::kArray}))
TRACED(cuMipmappedArrayDestroy, (CUmipmappedArray array), (array), return release(array, {Kind::kArray}))

PLAIN(cuStreamCreate, (CUstream* stream, unsigned), return answer(stream, new CUstream_st{current->device}))
TRACED(cuStreamBeginCapture_v2, (CUstream stream, CUstreamCaptureMode mode), (stream, mode),
  ++driver.captures;
  return answer(&resolve(stream, false)->capture, new CUgraph_st{}))
TRACED(cuStreamEndCapture, (CUstream stream, CUgraph* graph), (stream, graph),
  --driver.captures;
  return answer(graph, std::exchange(resolve(stream, false)->capture, nullptr)))
PLAIN(cuStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus* status),
  return answer(status, resolve(stream, false)->capture != nullptr ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE))
PLAIN(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode* mode), return answer(mode, std::exchange(capture_mode, *mode)))
PLAIN(cuGraphInstantiateWithFlags, (CUgraphExec* executable, CUgraph graph, unsigned long long),
  return answer(executable, reinterpret_cast<CUgraphExec>(graph)))
TRACED(cuGraphLaunch, (CUgraphExec graph, CUstream stream), (graph, stream), return launch(graph, resolve(stream, false)))
TRACED(cuGraphLaunch_ptsz, (CUgraphExec graph, CUstream stream), (graph, stream), return launch(graph, resolve(stream, true)))
TRACED(cuDeviceGraphMemTrim, (CUdevice device), (device),
  driver.taken[device] -= std::exchange(driver.graph_bytes[device], 0);
  return CUDA_SUCCESS)
PLAIN(cuDeviceGetGraphMemAttribute, (CUdevice device, CUgraphMem_attribute, void* value),
  note_query();
  return answer(static_cast<size_t*>(value), driver.graph_bytes[device]))

TRACED(cuMemAllocAsync, (CUdeviceptr* address, size_t bytes, CUstream stream), (address, bytes, stream),
  return allocate_ordered(address, bytes, nullptr, resolve(stream, false)))
TRACED(cuMemAllocAsync_ptsz, (CUdeviceptr* address, size_t bytes, CUstream stream), (address, bytes, stream),
  return allocate_ordered(address, bytes, nullptr, resolve(stream, true)))
TRACED(cuMemAllocFromPoolAsync, (CUdeviceptr* address, size_t bytes, CUmemoryPool pool, CUstream stream),
  (address, bytes, pool, stream), return allocate_ordered(address, bytes, pool, resolve(stream, false)))
TRACED(cuMemAllocFromPoolAsync_ptsz, (CUdeviceptr* address, size_t bytes, CUmemoryPool pool, CUstream stream),
  (address, bytes, pool, stream), return allocate_ordered(address, bytes, pool, resolve(stream, true)))
TRACED(cuMemFreeAsync, (CUdeviceptr address, CUstream stream), (address, stream),
  return release_ordered(address, resolve(stream, false)))
TRACED(cuMemFreeAsync_ptsz, (CUdeviceptr address, CUstream stream), (address, stream),
  return release_ordered(address, resolve(stream, true)))
PLAIN(cuDeviceGetDefaultMemPool, (CUmemoryPool* pool, CUdevice device), return answer(pool, &driver.default_pools[device]))
PLAIN(cuMemPoolCreate, (CUmemoryPool* pool, const CUmemPoolProps* where),
  return answer(pool, new CUmemPoolHandle_st{where->location.type == CU_MEM_LOCATION_TYPE_DEVICE ? where->location.id : kHost}))
TRACED(cuMemPoolTrimTo, (CUmemoryPool pool, size_t keep), (pool, keep), return trim(pool, keep))
TRACED(cuMemPoolDestroy, (CUmemoryPool pool), (pool), return trim(pool, 0))
PLAIN(cuMemPoolGetAttribute, (CUmemoryPool pool, CUmemPool_attribute attribute, void* value),
  note_query();
  return answer(static_cast<size_t*>(value), attribute < CU_MEMPOOL_ATTR_USED_MEM_CURRENT ? pool->reserved : pool->used))
PLAIN(cuPointerGetAttributes, (unsigned count, CUpointer_attribute* attributes, void** values, CUdeviceptr address),
  note_query();
  if (!driver.blocks.contains(address)) return CUDA_ERROR_INVALID_VALUE;
  const Block& block = driver.blocks.at(address);
  for (unsigned index = 0; index < count; ++index) {
    auto* number = static_cast<int*>(values[index]);
    switch (attributes[index]) {
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: *number = block.device == kHost ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE; break;
      case CU_POINTER_ATTRIBUTE_IS_MANAGED: *number = block.kind == Kind::kManaged; break;
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *number = std::max(block.device, 0); break;
      case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE: *static_cast<CUmemoryPool*>(values[index]) = block.pool; break;
      default: return CUDA_ERROR_INVALID_VALUE;
    }
  }
  return CUDA_SUCCESS)

PLAIN(cuMemGetAllocationGranularity, (size_t* bytes, const CUmemAllocationProp*, CUmemAllocationGranularity_flags),
  return answer(bytes, kGranularity))
PLAIN(cuMemAddressReserve, (CUdeviceptr* address, size_t bytes, size_t, CUdeviceptr, unsigned long long),
  return answer(address, place({Kind::kReservation, 0, bytes})))
TRACED(cuMemAddressFree, (CUdeviceptr address, size_t bytes), (address, bytes), return release(address, {Kind::kReservation}))
PLAIN(cuMemSetAccess, (CUdeviceptr, size_t, const CUmemAccessDesc*, size_t), return CUDA_SUCCESS)
TRACED(cuMemCreate, (CUmemGenericAllocationHandle* handle, size_t bytes, const CUmemAllocationProp* where, unsigned long long flags),
  (handle, bytes, where, flags),
  if (where == nullptr || bytes == 0 || bytes % kGranularity != 0) return CUDA_ERROR_INVALID_VALUE;
  const int device = where->location.type == CU_MEM_LOCATION_TYPE_DEVICE ? where->location.id : kHost;
  if (!take(device, bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  *handle = driver.physical.empty() ? 1 : driver.physical.rbegin()->first + 1;
  driver.physical.emplace(*handle, Physical{device, bytes});
  return CUDA_SUCCESS)
TRACED(cuMemRelease, (CUmemGenericAllocationHandle handle), (handle),
  if (!driver.physical.contains(handle) || driver.physical.at(handle).references == 0) return CUDA_ERROR_INVALID_VALUE;
  --driver.physical.at(handle).references;
  collect(handle);
  return CUDA_SUCCESS)
TRACED(cuMemMap, (CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle, unsigned long long flags),
  (address, bytes, offset, handle, flags),
  if (!driver.physical.contains(handle) || driver.physical.at(handle).references == 0) return CUDA_ERROR_INVALID_VALUE;
  if (!driver.mappings.try_emplace(address, Mapping{bytes, handle}).second) return CUDA_ERROR_INVALID_VALUE;
  ++driver.physical.at(handle).mappings;
  return CUDA_SUCCESS)
TRACED(cuMemUnmap, (CUdeviceptr address, size_t bytes), (address, bytes),
  CUdeviceptr end = address;
  while (end < address + bytes && driver.mappings.contains(end)) end += driver.mappings.at(end).bytes;
  if (end != address + bytes) return CUDA_ERROR_INVALID_VALUE;
  for (CUdeviceptr next = address; next < end;) {
    const Mapping mapping = driver.mappings.extract(next).mapped();
    --driver.physical.at(mapping.handle).mappings;
    collect(mapping.handle);
    next += mapping.bytes;
  }
  return CUDA_SUCCESS)
TRACED(cuMemRetainAllocationHandle, (CUmemGenericAllocationHandle* handle, void* inside), (handle, inside),
  for (const auto& [address, mapping] : driver.mappings) {
    if (reinterpret_cast<CUdeviceptr>(inside) - address >= mapping.bytes) continue;
    ++driver.physical.at(mapping.handle).references;
    return answer(handle, mapping.handle);
  }
  return CUDA_ERROR_INVALID_VALUE)

}  // extern "C"
// clang-format on
