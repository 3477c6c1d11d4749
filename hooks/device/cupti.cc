#include "device/cupti.h"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <string>

#include "base/text.h"
#include "device/driver.h"
#include "device/watched_call.h"

namespace memvigil::device {
namespace {

constinit std::atomic<int (*)(cuda::Handle, uint32_t*)> find_device_of_context{nullptr};

template <typename Call>
void relay(const cuda::CuptiCall& call) {
  if constexpr (LedgerCall<Call>) {
    const auto pass_on = [&](auto... arguments) {
      if (call.site == cuda::kCuptiEnter) return begin_call<Call>(Layer::kDriver, arguments...);
      // A call may have begun before the subscription did.
      if (calls_under_way.depth[0] > 0) end_call<Call>(Layer::kDriver, *call.result, arguments...);
    };
    std::apply(pass_on, unpack(FunctionOf<Call>{}, call.parameters));
  }
}

struct Callback {
  uint32_t id;
  void (*relay)(const cuda::CuptiCall&);
};

#define MEMVIGIL_CALLBACK(symbol, Call, arity, name, version, id) Callback{id, relay<Call>},
constexpr std::array kCallbacks{MEMVIGIL_DRIVER_SYMBOLS(MEMVIGIL_CALLBACK)};

// Within a hook, a callback counts as a nested call, and enters nothing.
void on_callback(void* /*context*/, int domain, uint32_t id, const void* data) {
  const OutsideMemvigil outside;  // the hooks hide the driver's pinned mappings from the host's
  if (domain == cuda::kCuptiResourceDomain && id == cuda::kCuptiContextEnds) {
    const cuda::Handle context = static_cast<const cuda::CuptiResource*>(data)->context;
    return watch_devices([&] { DestroyContext::done(DeviceMemory::now(), context); });
  }
  const auto* callback = std::ranges::find(kCallbacks, id, &Callback::id);
  if (domain != cuda::kCuptiDriverDomain || callback == kCallbacks.end()) return;
  const auto& call = *static_cast<const cuda::CuptiCall*>(data);
  uint32_t ordinal = 0;
  if (call.context != 0) find_device_of_context.load()(call.context, &ordinal);
  const WithinCallback within(call.context, static_cast<int>(ordinal));
  callback->relay(call);
}

// The copy that the job has loaded comes first, since two would each think itself alone.
void* open_cupti() {
  for (const int mode : {RTLD_NOLOAD, 0}) {
    for (const char* name : {"libcupti.so.13", "libcupti.so.12", "libcupti.so.11.8", "libcupti.so"}) {
      if (void* library = dlopen(name, RTLD_LAZY | mode)) return library;
    }
  }
  dlerror();
  return nullptr;
}

// Returns what went wrong, if anything did.
std::string subscribe() {
  void* library = open_cupti();
  if (library == nullptr) return "libcupti was not found (add its folder to LD_LIBRARY_PATH)";
  using Subscribe = int (*)(void**, decltype(&on_callback), void*);
  using Enable = int (*)(uint32_t, void*, int, uint32_t);
  const auto join = reinterpret_cast<Subscribe>(dlsym(library, "cuptiSubscribe"));
  const auto enable = reinterpret_cast<Enable>(dlsym(library, "cuptiEnableCallback"));
  const auto leave = reinterpret_cast<int (*)(void*)>(dlsym(library, "cuptiUnsubscribe"));
  find_device_of_context =
      reinterpret_cast<int (*)(cuda::Handle, uint32_t*)>(dlsym(library, "cuptiGetDeviceId"));
  if (join == nullptr || enable == nullptr || leave == nullptr || find_device_of_context == nullptr)
    return "libcupti lacks the callback API";
  void* subscriber = nullptr;
  int error = join(&subscriber, on_callback, nullptr);
  if (error == cuda::kCuptiTaken) return "another profiler or debugger holds CUPTI, which admits one";
  if (error != 0) return cat("cuptiSubscribe gave error ", error);
  error = enable(1, subscriber, cuda::kCuptiResourceDomain, cuda::kCuptiContextEnds);
  for (const Callback& callback : kCallbacks) {
    if (callback.id != 0 && error == 0) error = enable(1, subscriber, cuda::kCuptiDriverDomain, callback.id);
  }
  if (error == 0) return "";
  leave(subscriber);
  return cat("cuptiEnableCallback gave error ", error);
}

}  // namespace

void start_cupti_if_asked() {
  static constinit std::atomic<bool> tried{false};
  if (tried.load(std::memory_order_relaxed) || tried.exchange(true)) return;
  watch_devices([] {
    if (settings().device_source != DeviceSource::kCupti) return;
    const std::string problem = subscribe();
    if (!problem.empty()) warn_now(cat(problem, "; device memory is watched through the driver instead"));
  });
}

}  // namespace memvigil::device
