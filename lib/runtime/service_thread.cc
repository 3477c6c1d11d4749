#include "runtime/service_thread.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <optional>
#include <utility>

#include "base/fork_reset.h"
#include "base/own_descriptors.h"
#include "base/reentry.h"
#include "base/thread_id.h"
#include "runtime/process_state.h"
#include "runtime/scoped_signal_block.h"

namespace memvigil {
namespace {

constinit Mutex service_mutex;
// Taken first, and held while a thread is joined. The other is not, since that thread may yet start another.
constinit Mutex pause_mutex;
constinit ServiceThread* first_service = nullptr;
constinit std::atomic<int> services_running = 0;
__thread bool is_service __attribute__((tls_model("initial-exec"))) = false;

[[gnu::init_priority(ForkReset::kPriority)]] const ForkReset services_reset([] {
  service_mutex.reset_after_fork();
  pause_mutex.reset_after_fork();
  first_service = nullptr;
  services_running = 0;
  is_service = false;  // a callback may fork
});

}  // namespace

ServiceThread::ServiceThread(const char* name, Descriptors descriptors, std::function<double()> round)
    : name_(name), descriptors_(descriptors), round_(std::move(round)) {}

void* ServiceThread::run(void* self) {
  auto& service = *static_cast<ServiceThread*>(self);
  inside_memvigil = is_service = true;
  prctl(PR_SET_NAME, service.name_);
  if (service.descriptors_ == Descriptors::kOwn) take_own_descriptors();
  const int generation = service.generation_;
  service.tid_ = own_tid();
  while (generation == service.generation_) {
    const uint32_t ticket = service.wakeup_.ticket();
    if (service.stopping_.exchange(false)) return nullptr;
    double sleep = 1;
    try {
      sleep = service.round_();
    } catch (const std::exception& error) {
      go_passive(error.what());
    }
    service.missed_pause_ = false;
    if (sleep > 0) service.wakeup_.wait(ticket, sleep);
  }
  --services_running;
  return nullptr;
}

bool ServiceThread::launch() {
  const ScopedSignalBlock inherited_by_the_thread;
  // glibc allocates for a new thread, and would give a thread of ours an arena for that.
  std::optional<HeapLeftAlone> from_reserve;
  if (is_service) from_reserve.emplace();
  // The job's thread-local data comes out of the same space, and may not fit the smaller size.
  int error = EINVAL;
  pthread_t thread{};
  for (size_t stack_size = size_t{1} << 20; error == EINVAL && stack_size <= size_t{64} << 20;
       stack_size *= 4) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size);
    error = pthread_create(&thread, &attributes, run, this);
    pthread_attr_destroy(&attributes);
  }
  errno = error;
  if (error != 0) return false;
  thread_ = thread;
  running_ = true;
  ++services_running;
  return true;
}

bool ServiceThread::start() {
  if (running_) return true;
  const std::lock_guard lock(service_mutex);
  // They pause in this order, so the watch thread ends its round while the queues still serve it.
  ServiceThread** place = &first_service;
  while (*place != nullptr && *place != this) place = &(*place)->next_;
  *place = this;
  return running_ || launch();
}

bool ServiceThread::replace() {
  const std::lock_guard no_pause(pause_mutex);
  const std::lock_guard lock(service_mutex);
  if (!running_) return false;
  const pthread_t hung = thread_;
  ++generation_;
  tid_ = 0;
  if (!launch()) {
    --generation_;
    return false;
  }
  missed_pause_ = false;
  pthread_detach(hung);
  return true;
}

void ServiceThread::pause_all() {
  const ScopedSignalBlock signals_blocked;
  const std::lock_guard pause(pause_mutex);
  std::unique_lock lock(service_mutex);
  for (ServiceThread* service = first_service; service != nullptr; service = service->next_) {
    if (!service->running_ || service->is_calling_thread() || service->missed_pause_) continue;
    service->stopping_ = true;
    service->wake();
    timespec deadline{};
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += 1;
    lock.unlock();
    const bool has_ended = pthread_timedjoin_np(service->thread_, nullptr, &deadline) == 0;
    lock.lock();
    if (!has_ended) {
      service->missed_pause_ = true;
      if (service->stopping_.exchange(false)) continue;
      pthread_join(service->thread_, nullptr);  // it saw the request after all
    }
    service->running_ = service->missed_pause_ = false;
    --services_running;
  }
}

bool ServiceThread::resume_all() {
  const std::lock_guard no_pause(pause_mutex);
  const std::lock_guard lock(service_mutex);
  for (ServiceThread* service = first_service; service != nullptr; service = service->next_) {
    if (!service->running_ && !service->launch()) return false;
  }
  return true;
}

int ServiceThread::running_count() { return services_running; }

bool ServiceThread::is_caller_one() { return is_service; }

}  // namespace memvigil
