// Threads that a careless attach would harm. It ends when a line comes on stdin.

#include <dlfcn.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <mutex>
#include <thread>

namespace {

using namespace std::chrono_literals;

std::mutex registry;
std::atomic<bool> is_over = false;

void wait_without_retry() {
  const int poller = epoll_create1(0);
  epoll_event event{.events = EPOLLIN};
  epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &event);
  if (epoll_wait(poller, &event, 1, -1) < 0) std::perror("epoll_wait");
  is_over = true;
}

}  // namespace

// The plugin's constructor calls it, with the loader's lock held.
extern "C" __attribute__((visibility("default"))) void enrol_plugin() {
  const std::lock_guard lock(registry);
}

int main(int /*count*/, char** arguments) {
  const std::jthread waiter(wait_without_retry);
  const std::jthread loader([plugin = arguments[1]] {
    for (; !is_over; std::this_thread::sleep_for(50ms)) dlclose(dlopen(plugin, RTLD_NOW));
  });
  std::puts("ready");
  std::fflush(stdout);
  for (; !is_over; std::this_thread::sleep_for(1ms)) {
    const std::lock_guard lock(registry);
    std::this_thread::sleep_for(10ms);
  }
  std::puts("done");
}
