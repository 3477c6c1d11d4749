// A main thread that checks all of its state, again and again, and takes counted signals meanwhile. It ends
// when a line comes on stdin. With "waits" it spends its time in a system call, and else in its own code.

#include <dlfcn.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cfenv>
#include <csignal>
#include <cstdio>
#include <string_view>
#include <thread>

namespace {

std::atomic<long> signals_taken = 0;
std::atomic<bool> is_over = false;
std::array<char, 65536> spare_stack;

using Lanes = long __attribute__((vector_size(64)));

#ifdef __x86_64__
[[gnu::target_clones("avx512f", "avx2", "default")]]
#endif
bool registers_hold(long rounds) {
  Lanes sums{1, 2, 3, 4, 5, 6, 7, 8};
  for (long round = 0; round < rounds; ++round) sums += sums >> 60 | 1;
  for (int lane = 0; lane < 8; ++lane) {
    if (sums[lane] != rounds + lane + 1) return false;
  }
  return true;
}

bool state_holds() {
  sigset_t blocked;
  stack_t stack;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  sigaltstack(nullptr, &stack);
  return errno == EDOM && std::fegetround() == FE_UPWARD && stack.ss_sp == spare_stack.data() &&
         sigismember(&blocked, SIGUSR2) == 1 && sigismember(&blocked, SIGTERM) == 0;
}

}  // namespace

int main(int /*count*/, char** arguments) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  struct sigaction count {};
  count.sa_handler = [](int) { ++signals_taken; };
  count.sa_flags = SA_RESTART;
  sigaction(SIGRTMIN, &count, nullptr);
  const stack_t stack{.ss_sp = spare_stack.data(), .ss_size = spare_stack.size()};
  sigaltstack(&stack, nullptr);
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR2);
  pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
  std::fesetround(FE_UPWARD);

  long signals_sent = 0;
  std::thread signaller([&, main_thread = pthread_self()] {
    for (pollfd input{STDIN_FILENO, POLLIN, 0}; poll(&input, 1, 1) == 0; ++signals_sent)
      pthread_kill(main_thread, SIGRTMIN);
    is_over = true;
  });
  std::puts("ready");
  std::fflush(stdout);
  bool is_whole = true;
  std::array<int, 2> never{};
  if (std::string_view(arguments[1]) == "waits") {
    is_whole = pipe(never.data()) == 0;
    std::thread([&] {
      signaller.join();
      close(never[1]);
    }).detach();
    char nothing = 0;
    errno = EDOM;
    is_whole = is_whole && read(never[0], &nothing, 1) == 0 && state_holds();
  } else {
    for (errno = EDOM; is_whole && !is_over;) is_whole = registers_hold(1'000'000 + is_over) && state_holds();
    signaller.join();
  }
  std::thread([&] { is_whole = is_whole && dlopen(arguments[2], RTLD_NOW) != nullptr; }).join();
  for (int look = 0; look < 5000 && signals_taken < signals_sent; ++look) usleep(1000);
  std::puts(is_whole && signals_taken == signals_sent ? "done" : "broken");
}
