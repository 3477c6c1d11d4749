#include "device/cupti.h"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <string>

#include "base/text.h"
#include "device/watched_call.h"

namespace memvigil::device {
namespace {

enum class Subscription : uint8_t { kUntried, kInactive, kActive };
constinit std::atomic<Subscription> subscription{Subscription::kUntried};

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

void on_callback(void* /*context*/, int domain, uint32_t id, const cuda::CuptiCall* call) {
  if (domain != cuda::kCuptiDriverDomain) return;
  const OutsideMemvigil outside;  // the hooks hide the driver's pinned mappings from the host's
  const auto* callback = std::ranges::find(kCallbacks, id, &Callback::id);
  if (callback != kCallbacks.end()) callback->relay(*call);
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
  if (join == nullptr || enable == nullptr || leave == nullptr) return "libcupti lacks the callback API";
  void* subscriber = nullptr;
  int error = join(&subscriber, on_callback, nullptr);
  if (error == cuda::kCuptiTaken) return "another profiler or debugger holds CUPTI, which admits one";
  if (error != 0) return cat("cuptiSubscribe gave error ", error);
  for (const Callback& callback : kCallbacks) {
    if (callback.id != 0 && error == 0) error = enable(1, subscriber, cuda::kCuptiDriverDomain, callback.id);
  }
  if (error == 0) return "";
  leave(subscriber);
  return cat("cuptiEnableCallback gave error ", error);
}

}  // namespace

bool cupti_feeds_ledger() {
  Subscription state = subscription.load(std::memory_order_acquire);
  // Other threads use the hooks meanwhile, inside which a callback counts as a nested call.
  if (state == Subscription::kUntried &&
      subscription.compare_exchange_strong(state, Subscription::kInactive)) {
    watch_devices([&] {
      if (settings().device_source != DeviceSource::kCupti) return;
      const std::string problem = subscribe();
      if (problem.empty()) return subscription.store(state = Subscription::kActive);
      warn_now(cat(problem, "; device memory is watched through the driver instead"));
    });
  }
  return state == Subscription::kActive;
}

}  // namespace memvigil::device
