#include "device/driver.h"

#include <dlfcn.h>

#include <array>
#include <atomic>

#include "device/captures.h"
#include "device/driver_queries.h"
#include "device/loader.h"
#include "intake/device_events.h"
#include "track/tracker.h"

namespace memvigil::device {
namespace {

struct CallbackScene {
  bool is_active;
  cuda::Handle context;
  int ordinal;
};

__thread CallbackScene callback_scene __attribute__((tls_model("initial-exec")));

// The handle is never closed, so the functions found in it stay valid.
void* driver_library() {
  static constinit std::atomic<void*> library{nullptr};
  if (library == nullptr) {
    void* loaded = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    loaded != nullptr ? library.store(loaded) : static_cast<void>(dlerror());
  }
  return library;
}

// A function that an old driver lacks, or that has no driver yet, fails like any other call.
template <typename... Parameters>
class Query {
 public:
  constexpr explicit Query(const char* name) : name_(name) {}

  bool operator()(Parameters... arguments) {
    if (callback_scene.is_active) return false;
    if (function_.load(std::memory_order_relaxed) == nullptr) find();
    const Function function = function_.load(std::memory_order_relaxed);
    return function != nullptr && function(arguments...) == cuda::kSuccess;
  }

 private:
  using Function = cuda::Result (*)(Parameters...);
  static cuda::Result missing(Parameters... /*unused*/) { return cuda::kNotInitialized; }

  // Through any other interposer, since one that shares out a GPU knows this job's true capacity.
  void find() {
    void* library = driver_library();
    if (library == nullptr) return;
    void* found = next_dlsym()(library, name_);
    if (found == nullptr) dlerror();
    function_ = found != nullptr ? reinterpret_cast<Function>(found) : missing;
  }

  const char* name_;
  std::atomic<Function> function_{nullptr};
};

#define MEMVIGIL_DEFINE_QUERY(symbol, ...) constinit Query<__VA_ARGS__> symbol{#symbol};
MEMVIGIL_DRIVER_QUERIES(MEMVIGIL_DEFINE_QUERY)

// Keeps a question from spoiling a graph that this or another thread is capturing.
class RelaxedCapture {
 public:
  RelaxedCapture() : exchanged_(cuThreadExchangeStreamCaptureMode(&mode_)) {}
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() {
    if (exchanged_) cuThreadExchangeStreamCaptureMode(&mode_);
  }

 private:
  int mode_ = cuda::kRelaxedCapture;
  bool exchanged_;
};

void introduce(Domain domain) {
  static constinit std::array<std::atomic<bool>, Domain::kMaxDevices> known{};
  static constinit std::array<std::atomic<bool>, Domain::kMaxDevices> put_off{};
  if (known[domain.ordinal()].load(std::memory_order_relaxed)) return;
  if (callback_scene.is_active) {
    if (!put_off[domain.ordinal()].exchange(true)) ask_driver_later(introduce, domain);
    return;
  }
  put_off[domain.ordinal()] = false;
  size_t capacity = 0;
  if (!cuDeviceTotalMem_v2(&capacity, domain.ordinal())) return;
  cuda::Uuid uuid{};
  cuDeviceGetUuid_v2(&uuid, domain.ordinal());
  int is_integrated = 0;
  cuDeviceGetAttribute(&is_integrated, cuda::kDeviceIsIntegrated, domain.ordinal());
  introduce_device(domain, {static_cast<int64_t>(capacity), std::to_array(uuid.bytes), is_integrated != 0});
  known[domain.ordinal()] = true;
}

}  // namespace

WithinCallback::WithinCallback(cuda::Handle context, int ordinal) {
  callback_scene = {true, context, ordinal};
}
WithinCallback::~WithinCallback() { callback_scene = {}; }

std::optional<Domain> domain_of_device(int ordinal) {
  if (ordinal < 0 || ordinal >= Domain::kMaxDevices) return std::nullopt;
  introduce(Domain::device(ordinal));
  return Domain::device(ordinal);
}

std::optional<Domain> current_domain() {
  int ordinal = 0;
  return domain_of_device(cuCtxGetDevice(&ordinal) ? ordinal : callback_scene.ordinal);
}

cuda::Handle current_context() {
  cuda::Handle context = 0;
  return cuCtxGetCurrent(&context) ? context : callback_scene.context;
}

bool is_capturing(cuda::Handle stream) {
  int status = 0;
  return cuStreamIsCapturing(stream, &status) ? status != 0 : began_capture(stream);
}

bool primary_context_is_active(int ordinal) {
  unsigned flags = 0;
  int active = 0;
  return !cuDevicePrimaryCtxGetState(ordinal, &flags, &active) || active != 0;
}

Placement placement_of(cuda::Address address) {
  const RelaxedCapture relaxed;
  unsigned type = 0;
  unsigned managed = 0;
  int ordinal = -1;
  cuda::Handle pool = 0;
  std::array attributes{cuda::kPointerMemoryType, cuda::kPointerIsManaged, cuda::kPointerDevice,
                        cuda::kPointerPool};
  std::array<void*, attributes.size()> values{&type, &managed, &ordinal, &pool};
  if (!cuPointerGetAttributes(attributes.size(), attributes.data(), values.data(), address)) {
    return {current_domain()};
  }
  if (type == cuda::kMemoryTypeHost && managed == 0) return {Domain::pinned()};
  return {ordinal >= 0 ? domain_of_device(ordinal) : current_domain(), managed != 0, pool};
}

std::optional<int64_t> graph_bytes(int ordinal) {
  const RelaxedCapture relaxed;
  int64_t bytes = 0;
  if (!cuDeviceGetGraphMemAttribute(ordinal, cuda::kGraphReserved, &bytes)) return std::nullopt;
  return bytes;
}

void read_pool_size(cuda::Handle pool) {
  const RelaxedCapture relaxed;
  if (int64_t reserved = 0; cuMemPoolGetAttribute(pool, cuda::kPoolReserved, &reserved))
    LockedTracker()->devices.set_driver_pool_size(pool, reserved);
}

std::optional<int64_t> free_bytes(Domain domain) {
  const RelaxedCapture relaxed;
  size_t free = 0;
  size_t total = 0;
  if (current_domain() != domain || !cuMemGetInfo_v2(&free, &total)) return std::nullopt;
  return static_cast<int64_t>(free);
}

}  // namespace memvigil::device
