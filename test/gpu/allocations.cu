// Allocates by one of the runtime's or the driver's means, then frees. Prints as JSON how memvigil's totals
// moved, beside what was asked for and, WITH_CUPTI, what its activity records say. Usage: allocations CASE

#include <cuda.h>
#include <cuda_runtime.h>
#include <dlfcn.h>
#include <memvigil/memvigil.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#ifdef WITH_CUPTI
#include <cupti.h>
#endif

#define CHECK(call)                                                                \
  do {                                                                             \
    if (const int error = (call)) {                                                \
      std::fprintf(stderr, "line %d: %s gave error %d\n", __LINE__, #call, error); \
      std::exit(1);                                                                \
    }                                                                              \
  } while (false)

namespace {

constexpr size_t kBytes = 64 << 20;

#ifdef WITH_CUPTI
std::mutex oracle_mutex;
std::map<uint64_t, long> oracle_blocks;

void CUPTIAPI give_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  *size = 1 << 20;
  *buffer = static_cast<uint8_t*>(std::malloc(*size));
  *most_records = 0;
}

void CUPTIAPI read_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t used) {
  const std::lock_guard<std::mutex> lock(oracle_mutex);
  CUpti_Activity* record = nullptr;
  while (cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS) {
    if (record->kind != CUPTI_ACTIVITY_KIND_MEMORY2) continue;
    // Later versions of the record only add fields.
    const auto* memory = reinterpret_cast<const CUpti_ActivityMemory3*>(record);
    const bool allocation = memory->memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION;
    oracle_blocks[memory->address] = allocation ? static_cast<long>(memory->bytes) : 0;
  }
  std::free(buffer);
}

void start_oracle() {
  CHECK(cuptiActivityRegisterCallbacks(give_buffer, read_buffer));
  CHECK(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMORY2));
}

long oracle_bytes() {
  CHECK(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
  const std::lock_guard<std::mutex> lock(oracle_mutex);
  long bytes = 0;
  for (const auto& block : oracle_blocks) bytes += block.second;
  return bytes;
}
#else
void start_oracle() {}
long oracle_bytes() { return 0; }
#endif

struct Totals {
  long device = 0;
  long pinned = 0;
  long oracle = 0;
};

Totals totals() {
  memvigil_snapshot_t snapshot{sizeof snapshot};
  CHECK(reinterpret_cast<decltype(&memvigil_snapshot)>(dlsym(RTLD_DEFAULT, "memvigil_snapshot"))(&snapshot));
  return {snapshot.device_bytes, snapshot.pinned_bytes, oracle_bytes()};
}

Totals before;

void report(const char* moment, size_t device, size_t pinned) {
  const Totals now = totals();
  std::printf(R"({"moment": "%s", "expected": [%zu, %zu], "seen": [%ld, %ld], "oracle": %ld})"
              "\n",
              moment, device, pinned, now.device - before.device, now.pinned - before.pinned,
              now.oracle - before.oracle);
}

void* block = nullptr;

void plain() {
  CHECK(cudaMalloc(&block, kBytes));
  report("held", kBytes, 0);
  CHECK(cudaFree(block));
}

void pitched() {
  size_t pitch = 0;
  CHECK(cudaMallocPitch(&block, &pitch, 1000, 1000));
  report("held", pitch * 1000, 0);
  CHECK(cudaFree(block));
}

void managed() {
  CHECK(cudaMallocManaged(&block, kBytes));
  report("held", kBytes, 0);
  CHECK(cudaFree(block));
}

void pinned() {
  CHECK(cudaMallocHost(&block, kBytes));
  report("held", 0, kBytes);
  CHECK(cudaFreeHost(block));
}

void registered() {
  block = std::aligned_alloc(1 << 16, kBytes);
  CHECK(cudaHostRegister(block, kBytes, 0));
  report("held", 0, 0);
  CHECK(cudaHostUnregister(block));
}

void ordered() {
  CHECK(cudaMallocAsync(&block, kBytes, cudaStreamPerThread));
  CHECK(cudaDeviceSynchronize());
  report("held", kBytes, 0);
  CHECK(cudaFreeAsync(block, cudaStreamPerThread));
  CHECK(cudaDeviceSynchronize());
}

void pool() {
  cudaMemPoolProps where{};
  where.allocType = cudaMemAllocationTypePinned;
  where.location.type = cudaMemLocationTypeDevice;
  cudaMemPool_t own = nullptr;
  CHECK(cudaMemPoolCreate(&own, &where));
  CHECK(cudaMallocFromPoolAsync(&block, kBytes, own, nullptr));
  CHECK(cudaDeviceSynchronize());
  report("held", kBytes, 0);
  CHECK(cudaFree(block));
  CHECK(cudaMemPoolDestroy(own));
}

void array() {
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaArray_t texture = nullptr;
  CHECK(cudaMallocArray(&texture, &format, 4096, 4096));
  report("held", kBytes, 0);
  CHECK(cudaFreeArray(texture));
}

void driver() {
  CUdeviceptr address = 0;
  CHECK(cuMemAlloc(&address, kBytes));
  report("held", kBytes, 0);
  CHECK(cuMemFree(address));
}

// One unmap spans both mappings, which alone keep the memory by then.
void virtual_memory() {
  CUmemAllocationProp where{};
  where.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  where.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUdeviceptr start = 0;
  CHECK(cuMemAddressReserve(&start, 2 * kBytes, 0, 0, 0));
  report("reserved", 0, 0);
  for (const CUdeviceptr address : {start, start + kBytes}) {
    CUmemGenericAllocationHandle handle = 0;
    CHECK(cuMemCreate(&handle, kBytes, &where, 0));
    CHECK(cuMemMap(address, kBytes, 0, handle, 0));
    CHECK(cuMemRelease(handle));
  }
  report("held", 2 * kBytes, 0);
  CHECK(cuMemUnmap(start, 2 * kBytes));
  CHECK(cuMemAddressFree(start, 2 * kBytes));
}

void graph() {
  cudaGraph_t captured = nullptr;
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
  CHECK(cudaMallocAsync(&block, kBytes, cudaStreamPerThread));
  CHECK(cudaMemsetAsync(block, 0, kBytes, cudaStreamPerThread));
  CHECK(cudaFreeAsync(block, cudaStreamPerThread));
  CHECK(cudaStreamEndCapture(cudaStreamPerThread, &captured));
  report("captured", 0, 0);
  CHECK(cudaGraphInstantiateWithFlags(&executable, captured, 0));
  for (int launch = 0; launch < 3; ++launch) CHECK(cudaGraphLaunch(executable, cudaStreamPerThread));
  CHECK(cudaDeviceSynchronize());
  size_t reserved = 0;
  CHECK(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrReservedMemCurrent, &reserved));
  CHECK(reserved < kBytes);
  report("launched", reserved, 0);
  CHECK(cudaGraphExecDestroy(executable));
  CHECK(cudaDeviceGraphMemTrim(0));
}

void reset() {
  CHECK(cudaMalloc(&block, kBytes));
  CHECK(cudaMallocHost(&block, kBytes));
  report("held", kBytes, kBytes);
  CHECK(cudaDeviceReset());
}

}  // namespace

int main(int /*count*/, char** arguments) {
  const std::map<std::string, std::function<void()>> cases{
      {"plain", plain},   {"pitched", pitched}, {"managed", managed},        {"pinned", pinned},
      {"async", ordered}, {"pool", pool},       {"registered", registered},  {"array", array},
      {"driver", driver}, {"graph", graph},     {"virtual", virtual_memory}, {"reset", reset}};
  start_oracle();
  CHECK(cudaFree(nullptr));
  before = totals();
  cases.at(arguments[1])();
  report("freed", 0, 0);
}
