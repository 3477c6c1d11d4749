// CUPTI's callback API over the fake driver, with its rule of one subscriber.

#include <cupti_activity.h>
#include <cupti_callbacks.h>

#include <bitset>
#include <cstdlib>

#include "fake_gpu.h"

namespace {

CUpti_CallbackFunc subscriber = nullptr;
void* subscriber_data = nullptr;
std::bitset<1024> enabled;
bool tells_of_contexts = false;

void trace(const FakeCall& traced) {
  if (traced.parameters == nullptr && tells_of_contexts) {
    const CUpti_ResourceData resource{traced.context};
    subscriber(subscriber_data, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
               &resource);
  }
  if (!enabled[traced.id]) return;
  CUpti_CallbackData call{traced.entering ? CUPTI_API_ENTER : CUPTI_API_EXIT, "", traced.parameters,
                          traced.result};
  call.context = traced.context;
  subscriber(subscriber_data, CUPTI_CB_DOMAIN_DRIVER_API, traced.id, &call);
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
  if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) {
    tells_of_contexts = enable != 0;
    return CUPTI_SUCCESS;
  }
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API || id == 0) return CUPTI_ERROR_INVALID_PARAMETER;
  enabled[id] = enable != 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t* device) {
  *device = fakeDeviceOf(context);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*handle*/) {
  fakeSetTracer(nullptr);
  subscriber = nullptr;
  return CUPTI_SUCCESS;
}
