// Makes random driver calls by one route, and after each holds memvigil's totals against the fake's own.
// Usage: driver_job ROUTE SEED, where ROUTE is linked, handle, default, lookup, lookup_v2, per_thread
// or unhooked.

#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "fake_gpu.h"
#include "glibc_dlsym.h"
#include "memvigil/integration.h"

namespace {

constexpr size_t kPage = 2 << 20;

std::string route;
void* library = nullptr;
std::mt19937 dice;

void* look_up(const std::string& symbol) {
  if (route == "handle") return dlsym(library, symbol.c_str());
  if (route == "unhooked") return glibc_dlsym(library, symbol.c_str());
  if (route == "default") return dlsym(RTLD_DEFAULT, symbol.c_str());
  const std::string name = symbol.substr(0, symbol.rfind("_v2"));
  const bool second = route != "lookup";
  // As cudart does, fetch the lookup function through itself, and teardown by its first ABI.
  using LookUp = CUresult (*)(const char*, void**, int, cuuint64_t, int*);
  void* function = dlsym(library, second ? "cuGetProcAddress_v2" : "cuGetProcAddress");
  reinterpret_cast<LookUp>(function)("cuGetProcAddress", &function, second ? 12000 : 11030, 0, nullptr);
  const int version = name.starts_with("cuDevicePrimaryCtx") ? 7000 : second ? 13000 : 11080;
  reinterpret_cast<LookUp>(function)(name.c_str(), &function, version, route == "per_thread" ? 2 : 0,
                                     nullptr);
  return function;
}

#define TEXT(symbol) #symbol
#ifdef LINKED
#define CU(symbol) symbol
#else
#define CU(symbol)                                        \
  [] {                                                    \
    static void* const function = look_up(TEXT(symbol));  \
    return reinterpret_cast<decltype(&symbol)>(function); \
  }()
#endif
#define FOUND(scope, symbol) reinterpret_cast<decltype(&symbol)>(dlsym(scope, #symbol))

size_t roll(size_t sides) { return dice() % sides; }
// One in fifty cannot be met, and one in fifty is invalid.
size_t some_bytes() { return roll(50) == 0 ? roll(2) * (size_t{1000} << 20) : 1 + roll(kPage); }

using Action = std::function<void()>;

// What may be done later, such as a free. Teardown may have made it an error by then.
std::vector<Action> later;

void do_one_of_later() {
  if (later.empty()) return;
  std::swap(later[roll(later.size())], later.back());
  const Action action = std::move(later.back());
  later.pop_back();
  action();
}

void free_later(CUresult result, const CUdeviceptr& address) {
  if (result != CUDA_SUCCESS) return;
  later.emplace_back(
      [address] { roll(2) == 0 ? CU(cuMemFree)(address) : CU(cuMemFreeAsync)(address, nullptr); });
}

// CUPTI alone cannot tell where a pool lies, or what a graph has taken.
bool may_ask_driver() { return route != "unhooked"; }

CUmemLocation some_location() {
  if (roll(3) == 0) return {static_cast<CUmemLocationType>(3), 0};  // a NUMA node of the host
  return {CU_MEM_LOCATION_TYPE_DEVICE, static_cast<int>(roll(kFakeGpus))};
}

void use_primary_context() {
  const int device = static_cast<int>(roll(kFakeGpus));
  CUcontext context = nullptr;
  CU(cuDevicePrimaryCtxRetain)(&context, device);
  CU(cuCtxSetCurrent)(context);
  later.emplace_back([device] {
    roll(8) == 0 ? CU(cuDevicePrimaryCtxReset)(device) : CU(cuDevicePrimaryCtxRelease)(device);
  });
}

void use_own_context() {
  CUcontext context = nullptr;
  reinterpret_cast<CUresult (*)(CUcontext*, unsigned, CUdevice)>(dlsym(library, "cuCtxCreate_v2"))(
      &context, 0, static_cast<int>(roll(kFakeGpus)));
  later.emplace_back([context] { CU(cuCtxDestroy)(context); });
}

void allocate_linear() {
  CUdeviceptr address = 0;
  size_t pitch = 0;
  free_later(CU(cuMemAlloc)(&address, some_bytes()), address);
  free_later(CU(cuMemAllocPitch)(&address, &pitch, 1 + roll(3000), 1 + roll(100), 4), address);
  free_later(CU(cuMemAllocManaged)(&address, 1 + roll(kPage), CU_MEM_ATTACH_GLOBAL), address);
}

void allocate_ordered() {
  CUdeviceptr address = 0;
  free_later(CU(cuMemAllocAsync)(&address, 1 + roll(kPage), nullptr), address);
  if (!may_ask_driver()) return;
  const CUmemPoolProps where{.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = some_location()};
  CUmemoryPool pool = nullptr;
  CU(cuMemPoolCreate)(&pool, &where);
  free_later(CU(cuMemAllocFromPoolAsync)(&address, 1 + roll(kPage), pool, nullptr), address);
  later.emplace_back([pool] { CU(cuMemPoolDestroy)(pool); });
}

void allocate_pinned() {
  void* address = nullptr;
  const size_t bytes = 1 + roll(50000);
  if ((roll(2) == 0 ? CU(cuMemAllocHost)(&address, bytes) : CU(cuMemHostAlloc)(&address, bytes, 0)) ==
      CUDA_SUCCESS) {
    later.emplace_back([address] { CU(cuMemFreeHost)(address); });
  }
  static char pages[4096];
  roll(2) == 0 ? CU(cuMemHostRegister)(pages, sizeof pages, 0) : CU(cuMemHostUnregister)(pages);
}

void allocate_arrays() {
  CUarray array = nullptr;
  const CUDA_ARRAY_DESCRIPTOR flat{1 + roll(300), 1 + roll(300), CU_AD_FORMAT_FLOAT, 2};
  const CUDA_ARRAY3D_DESCRIPTOR deep{1 + roll(50), 1 + roll(50), 1 + roll(50), CU_AD_FORMAT_FLOAT, 4};
  if ((roll(2) == 0 ? CU(cuArrayCreate)(&array, &flat) : CU(cuArray3DCreate)(&array, &deep)) ==
      CUDA_SUCCESS) {
    later.emplace_back([array] { CU(cuArrayDestroy)(array); });
  }
  CUmipmappedArray pyramid = nullptr;
  const CUDA_ARRAY3D_DESCRIPTOR base{256, 64, 0, CU_AD_FORMAT_FLOAT, 1};
  if (CU(cuMipmappedArrayCreate)(&pyramid, &base, 1 + roll(6)) == CUDA_SUCCESS) {
    later.emplace_back([pyramid] { CU(cuMipmappedArrayDestroy)(pyramid); });
  }
}

// Two pages side by side, of one allocation or two, released and unmapped in any order.
void allocate_virtual() {
  CUdeviceptr start = 0;
  CU(cuMemAddressReserve)(&start, 2 * kPage, 0, 0, 0);
  CUmemGenericAllocationHandle handle = 0;
  for (const CUdeviceptr address : {start, start + kPage}) {
    const CUmemAllocationProp where{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = some_location()};
    if ((handle == 0 || roll(2) == 0) && CU(cuMemCreate)(&handle, kPage, &where, 0) == CUDA_SUCCESS) {
      later.emplace_back([handle] { CU(cuMemRelease)(handle); });
    }
    CU(cuMemMap)(address, kPage, 0, handle, 0);
    later.emplace_back([address] { CU(cuMemUnmap)(address, kPage); });
  }
  later.emplace_back([start] { CU(cuMemUnmap)(start, (1 + roll(4)) * kPage / 2); });
  later.emplace_back([start] {
    CUmemGenericAllocationHandle extra = 0;
    if (CU(cuMemRetainAllocationHandle)(&extra, reinterpret_cast<void*>(start + 100)) == CUDA_SUCCESS) {
      later.emplace_back([extra] { CU(cuMemRelease)(extra); });
    }
  });
}

// Ordinary allocations go on beside the capture, on another stream.
void capture_graph() {
  CUstream captured = route == "per_thread" ? nullptr : CU_STREAM_PER_THREAD;
  CU(cuStreamBeginCapture)(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL);
  CUdeviceptr address = 0;
  if (CU(cuMemAllocAsync)(&address, 1 + roll(4 * kPage), captured) == CUDA_SUCCESS)
    CU(cuMemFreeAsync)(address, captured);
  CU(cuMemAllocAsync)(&address, 1 + roll(kPage), captured);
  free_later(CU(cuMemAllocAsync)(&address, 1 + roll(kPage), CU_STREAM_LEGACY), address);
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  CU(cuStreamEndCapture)(CU_STREAM_PER_THREAD, &graph);
  CU(cuGraphInstantiateWithFlags)(&executable, graph, 0);
  if (!may_ask_driver()) return;
  later.emplace_back([executable] { CU(cuGraphLaunch)(executable, nullptr); });
  later.emplace_back([] { CU(cuDeviceGraphMemTrim)(static_cast<int>(roll(kFakeGpus))); });
}

void compare(int call) {
  const auto live = FOUND(library, fakeLiveBytes);
  memvigil_snapshot_t seen{sizeof seen};
  FOUND(RTLD_DEFAULT, memvigil_snapshot)(&seen);
  if (seen.device_bytes == static_cast<int64_t>(live(0) + live(1)) &&
      seen.pinned_bytes == static_cast<int64_t>(live(-1)))
    return;
  std::fprintf(stderr, "after call %d: device %ld, not %zu; pinned %ld, not %zu\n", call, seen.device_bytes,
               live(0) + live(1), seen.pinned_bytes, live(-1));
  std::exit(1);
}

}  // namespace

int main(int /*count*/, char** arguments) {
  route = arguments[1];
  dice.seed(std::stoul(arguments[2]));
  library = dlopen("libcuda.so.1", RTLD_NOW | (route == "default" ? RTLD_GLOBAL : RTLD_LOCAL));
  if (route == "unhooked") FOUND(library, cuMemFree_v2)(0);  // CUPTI starts at the first hooked call
  CUdeviceptr unused = 0;
  if (CU(cuMemAlloc)(&unused, 1) != CUDA_ERROR_NOT_INITIALIZED) return 1;
  CU(cuInit)(0);
  if (CU(cuMemAlloc)(&unused, 1) != CUDA_ERROR_INVALID_CONTEXT || FOUND(library, fakeContextsCreated)() != 0)
    return 1;

  const std::vector<Action> actions{use_primary_context, use_primary_context, use_own_context,
                                    allocate_linear,     allocate_ordered,    allocate_pinned,
                                    allocate_arrays,     allocate_virtual,    capture_graph};
  for (int call = 0; call < 1500; ++call) {
    roll(3) == 0 ? actions[roll(actions.size())]() : do_one_of_later();
    compare(call);
  }
  const auto live = FOUND(library, fakeLiveBytes);
  std::printf("{\"device:0\": %zu, \"device:1\": %zu, \"pinned\": %zu}\n", live(0), live(1), live(-1));
  FOUND(RTLD_DEFAULT, memvigil_query)
  (
      "snapshot", [](const char* json, void*) { std::puts(json); }, nullptr);
  return FOUND(library, fakeViolations)();
}
