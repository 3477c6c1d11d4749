// Answers GroupListener's questions on its standard input: who, if anyone, has sent it this signal?
// It is a program of its own so that `pkill memvigil` and `pidof memvigil` pass it over.
#include <unistd.h>

#include <csignal>

int main() {
  // A scheduler signals a job's processes one after another.
  constexpr timespec kPatience{.tv_nsec = 50'000'000};
  for (int number = 0; read(STDIN_FILENO, &number, sizeof number) == sizeof number;) {
    sigset_t asked;
    sigemptyset(&asked);
    sigaddset(&asked, number);
    siginfo_t signal{};
    const pid_t sender = sigtimedwait(&asked, &signal, &kPatience) == number ? signal.si_pid : -1;
    if (write(STDIN_FILENO, &sender, sizeof sender) != sizeof sender) return 1;
  }
  return 0;
}
