// Where memvigil may start its threads, how many it takes, and what it does without them.
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <memvigil/memvigil.hpp>

#include "scenarios.h"

namespace {

constexpr int kWorthWatchingMs = 1600;

void* volatile sink = nullptr;

int thread_count() {
  struct stat tasks {};
  stat("/proc/self/task", &tasks);
  return static_cast<int>(tasks.st_nlink) - 2;
}

void allocate_a_sample() { std::free(std::malloc(32 * kMiB)); }

template <typename Work>
void in_worker(Work work) {
  const pid_t child = fork();
  if (child == 0) {
    work();
    _exit(0);
  }
  int status = 0;
  require(child > 0 && waitpid(child, &status, 0) == child && status == 0, "a worker exits cleanly");
}

void within_dlopen() {
  sleep_ms(kWorthWatchingMs);
  void* library = dlopen(std::getenv("PLUGIN"), RTLD_NOW);
  require(*static_cast<int*>(dlsym(library, "threads_while_loading")) == 1, "no thread starts within dlopen");
  allocate_a_sample();
  require(thread_count() > 1, "the next allocation starts them");
}

void within_signal_handler() {
  sleep_ms(kWorthWatchingMs);
  std::signal(SIGUSR1, [](int) {
    // NOLINTNEXTLINE(bugprone-signal-handler): a plain system call
    sink = mmap(nullptr, kMiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  });
  std::raise(SIGUSR1);
  require(thread_count() == 1, "no thread starts within a handler");
  allocate_a_sample();
  require(thread_count() > 1, "the next allocation starts them");
}

// std::async runs its work through pthread_once(), so libc is in the midst of every stack.
void within_async() {
  std::async(std::launch::async, [] {
    sleep_ms(kWorthWatchingMs);
    allocate_a_sample();
    require(thread_count() > 2, "work that libc has called is watched");
  }).get();
}

void busy_worker() {
  memvigil::step();
  in_worker([] {
    for (int round = 0; round < 100; ++round) {
      std::free(filled(std::malloc(4 * kMiB), 4 * kMiB));
      sleep_ms(20);
      require(thread_count() == 2, "a worker has one thread of memvigil's");
    }
  });
}

long count_wakes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_nvcsw;
}

void idle_worker() {
  memvigil::step();
  in_worker([] {
    sleep_ms(3000);
    const long before = count_wakes();
    sleep_ms(4000);
    std::printf("%ld\n", count_wakes() - before);
    std::fflush(stdout);
  });
}

// The worker is killed, so only what it has said by then is seen.
void leaking_worker() {
  memvigil::step();
  const bool allocates = std::getenv("ALLOCATES") != nullptr;
  const pid_t child = fork();
  if (child == 0) {
    auto* buffer = static_cast<char*>(std::malloc(allocates ? 1 : 1024 * kMiB));
    for (size_t round = 0; round < 450; ++round) {
      filled(allocates ? std::malloc(kMiB) : buffer + round * kMiB, kMiB);
      sleep_ms(20);
    }
    std::raise(SIGKILL);
  }
  while (waitpid(child, nullptr, WNOHANG) == 0) {
    memvigil::step();
    sleep_ms(20);
  }
}

void worker_ends_with_its_thread() {
  memvigil::step();
  in_worker([] {
    std::printf("buffered until exit\n");
    const rlimit none{0, 0};
    if (std::getenv("NO_MORE_TASKS") != nullptr)
      require(setuid(54322) == 0 && setrlimit(RLIMIT_NPROC, &none) == 0, "another user");
    pthread_exit(nullptr);
  });
}

// Each of 64 workers stays until all have been made, within a limit that leaves memvigil no thread for each.
void many_workers() {
  memvigil::step();
  int gate[2];
  require(pipe(gate) == 0, "a pipe");
  if (const char* tasks = std::getenv("USER_TASKS")) {
    const rlimit limit{std::strtoul(tasks, nullptr, 10), std::strtoul(tasks, nullptr, 10)};
    require(setgid(54321) == 0 && setuid(54321) == 0 && setrlimit(RLIMIT_NPROC, &limit) == 0, "another user");
  }
  for (int worker = 0; worker < 64; ++worker) {
    const pid_t child = fork();
    require(child >= 0, "the job has tasks left");
    if (child == 0) {
      close(gate[1]);
      char none = 0;
      _exit(static_cast<int>(read(gate[0], &none, 1)));
    }
    sleep_ms(10);
  }
  close(gate[1]);
  while (wait(nullptr) > 0) {
  }
}

void new_pid_namespace() {
  memvigil::step();
  require(unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0, "unshare");
  for (int step = 0; step < 100; ++step) {
    sink = std::malloc(2 * kMiB);
    memvigil::step();
  }
}

// Takes one of the library's locks for good. The test gives its offset, from the symbol table.
void hold_lock() {
  Dl_info library{};
  dladdr(dlsym(RTLD_DEFAULT, "memvigil_version"), &library);
  auto* lock = static_cast<char*>(library.dli_fbase) + std::strtoul(std::getenv("LOCK_OFFSET"), nullptr, 16);
  while (!__sync_bool_compare_and_swap(reinterpret_cast<uint32_t*>(lock), 0, 1)) {
  }
  // It keeps waking, since an idle worker's thread would not want the lock.
  for (const time_t start = time(nullptr); access("told", F_OK) != 0 && time(nullptr) < start + 60;)
    sleep_ms(1);
}

void lock_fault() {
  memvigil::step();
  std::getenv("IN_WORKER") != nullptr ? in_worker(hold_lock) : hold_lock();
}

}  // namespace

int main(int argc, char** argv) {
  return run_scenario(argc, argv,
                      {{"within_dlopen", within_dlopen},
                       {"within_signal_handler", within_signal_handler},
                       {"within_async", within_async},
                       {"busy_worker", busy_worker},
                       {"idle_worker", idle_worker},
                       {"leaking_worker", leaking_worker},
                       {"worker_ends_with_its_thread", worker_ends_with_its_thread},
                       {"many_workers", many_workers},
                       {"new_pid_namespace", new_pid_namespace},
                       {"lock_fault", lock_fault}});
}
