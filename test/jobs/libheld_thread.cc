// Holds a thread just after it is told that Python is running, until Python has shut down.
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

namespace {

[[gnu::tls_model("initial-exec")]] thread_local int answers_left = 0;
std::atomic<bool> held, python_ended, returned;

void finish_the_allocation() {
  python_ended = true;
  while (!returned) usleep(1000);
}

}  // namespace

extern "C" int Py_IsInitialized() {  // NOLINT(readability-identifier-naming)
  static auto* const real = reinterpret_cast<int (*)()>(dlsym(RTLD_NEXT, "Py_IsInitialized"));
  const int answer = real();
  if (answers_left > 0 && --answers_left == 0) {
    held = true;
    while (!python_ended) usleep(1000);
  }
  return answer;
}

extern "C" void allocate_and_hold_at(int answer) {
  answers_left = answer;
  free(malloc(64 << 20));
  returned = true;
  pause();
}

extern "C" int wait_until_held() {
  while (!held && !returned) usleep(1000);
  return held && atexit(finish_the_allocation) == 0 ? 1 : 0;
}
