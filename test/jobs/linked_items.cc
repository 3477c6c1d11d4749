// Jobs that leak descriptors or threads. Each "// LEAK name" marks the line to blame.
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <memvigil/memvigil.hpp>
#include <vector>

#include "scenarios.h"

namespace {

template <typename Body>
void train(Body body, int steps = 400) {
  const rlimit usual{1024, 1024};
  require(setrlimit(RLIMIT_NOFILE, &usual) == 0, "setrlimit");
  for (int step = 0; step < steps; ++step) {
    body(step);
    sleep_ms(4);
    memvigil::step();
  }
}

void streams() {
  train([](int) { require(std::fopen("/dev/null", "r") != nullptr, "fopen"); });  // LEAK streams
}

void duplicates() {
  train([](int) { require(fcntl(0, F_DUPFD_CLOEXEC, 0) > 0, "fcntl"); });  // LEAK duplicates
}

void raw_calls() {
  train([](int) { require(syscall(SYS_dup, 0) > 0, "dup"); });
}

// Far more are opened and closed, and more are in use at any time, than have leaked when it is found.
void beneath_churn() {
  std::deque<int> in_use;
  for (int count = 0; count < 300; ++count) in_use.push_back(dup(0));
  train([&](int) {
    for (int count = 0; count < 50; ++count) {
      in_use.push_back(open("/dev/null", O_RDONLY));
      close(in_use.front());
      in_use.pop_front();
    }
    require(socket(AF_UNIX, SOCK_STREAM, 0) > 0, "socket");  // LEAK beneath_churn
  });
}

void threads() {
  train([](int) {
    std::thread([] {}).join();
    std::thread([] { pause(); }).detach();  // LEAK threads
  });
}

void open_and_close(int /*signal*/) {
  const int saved_errno = errno;
  if (close(open("/dev/null", O_RDONLY)) != 0) _exit(2);
  errno = saved_errno;
}

void check_results() {
  errno = 0;
  require(open("/nowhere", O_RDONLY) == -1 && errno == ENOENT, "a failed open");
  require(opendir("/nowhere") == nullptr && pipe(nullptr) == -1, "other failures");
  errno = EDOM;
  const int file = openat(AT_FDCWD, "made", O_CREAT | O_WRONLY, 0604);
  struct stat status {};
  require(errno == EDOM && fstat(file, &status) == 0 && (status.st_mode & 0777) == 0604, "errno and mode");
  require(close(file) == 0 && unlink("made") == 0, "close");
}

void open_after_vfork() {
  const pid_t child = vfork();  // NOLINT(clang-analyzer-security.insecureAPI.vfork)
  if (child == 0) _exit(open("/dev/null", O_RDONLY) > 0 ? 0 : 1);  // NOLINT(clang-analyzer-unix.Vfork)
  int status = -1;
  require(waitpid(child, &status, 0) == child && status == 0, "vfork");
}

void cancel_within_open() {
  pthread_t thread{};
  void* result = nullptr;
  const auto wait_for_writer = [](void*) -> void* { return open("fifo", O_RDONLY) < 0 ? nullptr : &errno; };
  require(pthread_create(&thread, nullptr, wait_for_writer, nullptr) == 0, "pthread_create");
  require(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED,
          "cancel");
}

// A leak keeps the hooks at work all the while.
void awkward_callers() {
  static std::vector<char> small_stack(getauxval(AT_MINSIGSTKSZ) + 4096);
  const stack_t alternate{small_stack.data(), 0, small_stack.size()};
  require(sigaltstack(&alternate, nullptr) == 0 && mkfifo("fifo", 0600) == 0, "set up");
  open_and_close(0);  // binds the calls, which takes more stack
  struct sigaction action {};
  action.sa_handler = open_and_close;
  action.sa_flags = SA_RESTART;
  sigaction(SIGALRM, &action, nullptr);
  action.sa_flags |= SA_ONSTACK;
  sigfillset(&action.sa_mask);
  sigaction(SIGUSR1, &action, nullptr);
  ualarm(500, 500);
  umask(0);
  train([](int step) {
    require(dup(0) > 0, "dup");  // LEAK awkward_callers
    for (int count = 0; count < 200; ++count) free(filled(malloc(64 << 10), 64));
    check_results();
    open_after_vfork();
    if (step % 10 == 0) cancel_within_open();
    raise(SIGUSR1);
  });
}

}  // namespace

int main(int argc, char** argv) {
  return run_scenario(argc, argv,
                      {{"streams", streams},
                       {"duplicates", duplicates},
                       {"raw_calls", raw_calls},
                       {"beneath_churn", beneath_churn},
                       {"threads", threads},
                       {"awkward_callers", awkward_callers}});
}
