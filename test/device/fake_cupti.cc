// CUPTI's callback API over the fake driver, with its rule of one subscriber.

#include <cupti_callbacks.h>

#include <bitset>
#include <cstdlib>

#include "fake_gpu.h"

namespace {

CUpti_CallbackFunc subscriber = nullptr;
void* subscriber_data = nullptr;
std::bitset<1024> enabled;

void trace(unsigned id, bool entering, const void* parameters, void* result) {
  if (!enabled[id]) return;
  thread_local uint64_t correlation = 0;
  CUpti_CallbackData call{entering ? CUPTI_API_ENTER : CUPTI_API_EXIT, "", parameters, result};
  call.correlationData = &correlation;
  subscriber(subscriber_data, CUPTI_CB_DOMAIN_DRIVER_API, id, &call);
}

}  // namespace

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* /*handle*/, CUpti_CallbackFunc callback, void* data) {
  if (subscriber != nullptr || std::getenv("FAKE_PROFILER") != nullptr) {
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  }
  subscriber = callback;
  subscriber_data = data;
  fakeSetTracer(trace);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle /*handle*/,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API || id == 0) return CUPTI_ERROR_INVALID_PARAMETER;
  enabled[id] = enable != 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*handle*/) {
  fakeSetTracer(nullptr);
  subscriber = nullptr;
  return CUPTI_SUCCESS;
}
