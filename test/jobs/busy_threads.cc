// Allocates, loads libraries, forks and takes signals on several threads until its input ends, and checks its
// own work. It is not linked with memvigil. Usage: busy_threads PLUGIN

#include <dlfcn.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>
#include <vector>

namespace {

std::atomic<bool> is_over = false;

void require(bool condition) {
  if (!condition) std::abort();
}

// Half of its time is in the allocator, and half in arithmetic whose registers must survive.
void churn(unsigned seed, const char* plugin) {
  std::mt19937 dice(seed);
  std::vector<std::vector<double>> blocks(64);
  for (unsigned turn = 0; !is_over; ++turn) {
    std::vector<double>& block = blocks[dice() % blocks.size()];
    errno = EDOM;
    double sum = 0;
    for (const double value : block) sum += value;
    asm volatile("" ::: "memory");
    require(errno == EDOM && sum == 0.5 * static_cast<double>(block.size()));
    block = std::vector<double>(dice() % 3000, 0.5);
    if (plugin != nullptr && turn % 256 == 0) require(dlclose(dlopen(plugin, RTLD_NOW)) == 0);
  }
}

}  // namespace

int main(int /*count*/, char** arguments) {
  std::signal(SIGALRM, [](int) {});
  const itimerval often{{0, 20'000}, {0, 20'000}};
  setitimer(ITIMER_REAL, &often, nullptr);
  std::vector<std::jthread> threads;
  threads.emplace_back(churn, 1, nullptr);
  threads.emplace_back(churn, 2, arguments[1]);
  threads.emplace_back([] {
    for (int status = 0; !is_over; usleep(30'000)) {
      const pid_t child = fork();
      if (child == 0) _exit(7);
      require(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7);
    }
  });
  threads.emplace_back([] {
    std::getchar();
    is_over = true;
  });
  std::puts("ready");
  std::fflush(stdout);
  churn(3, arguments[1]);
  threads.clear();
  std::puts("done");
}
