#include "probe/kernel_wait.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sys/syscall.h>

#include <bit>
#include <charconv>

#include "base/files.h"
#include "base/text.h"

namespace memvigil {
namespace {

// A line of /proc/PID/syscall.
struct BlockedCall {
  std::string directory;
  int64_t number = -1;
  std::vector<uint64_t> words;  // the six arguments if it is in a call, then the stack pointer and address
};

BlockedCall parse_call(std::string directory, std::string_view line) {
  BlockedCall call{std::move(directory)};
  for (const std::string_view field : split(line, " ")) {
    if (field.starts_with("0x")) {
      std::from_chars(field.data() + 2, field.data() + field.size(), call.words.emplace_back(), 16);
    } else {
      call.number = parse_integer(field).value_or(-1);
    }
  }
  return call;
}

bool copy_from_waiter(const BlockedCall& call, void* to, size_t size) {
  if (call.directory.starts_with("/proc/self/"))
    return copy_safely(to, std::bit_cast<const void*>(call.words[0]), size);
  return File(cat(call.directory, "/mem"), O_RDONLY).read_at(call.words[0], to, size) == size;
}

Wait wait_on_descriptor(const BlockedCall& call, uint64_t descriptor, bool reads) {
  const std::string target = read_link(cat(call.directory, "/fd/", descriptor));
  if (reads && (descriptor == 0 || target.starts_with("/dev/pts/") || target.starts_with("/dev/tty")))
    return Wait::kInput;
  return target.starts_with("socket:") ? Wait::kSocket : Wait::kPipe;
}

Wait wait_in_poll(const BlockedCall& call) {
  if (call.words[1] == 0) return Wait::kSleep;
  pollfd first{};
  if (call.words[1] > 1 || !copy_from_waiter(call, &first, sizeof first)) return Wait::kPoll;
  return wait_on_descriptor(call, first.fd, (first.events & POLLIN) != 0);
}

// The first argument is one more than the highest descriptor.
Wait wait_in_select(const BlockedCall& call) {
  return call.words[0] == 0 ? Wait::kSleep : call.words[0] == 1 ? Wait::kInput : Wait::kPoll;
}

// glibc's mutexes wait in this way, and its conditions, semaphores and joins in another.
bool waits_for_mutex(const BlockedCall& call) {
  return call.number == SYS_futex && (call.words[1] & FUTEX_CMD_MASK) == FUTEX_WAIT && call.words[2] == 2;
}

int mutex_owner(const BlockedCall& call) {
  pthread_mutex_t mutex{};
  const bool is_read = copy_from_waiter(call, &mutex, sizeof mutex);
  // glibc's inner locks are a bare word, with other data behind it.
  return is_read && mutex.__data.__nusers > 0 && mutex.__data.__nusers < 1024 ? mutex.__data.__owner : 0;
}

Wait wait_in(const BlockedCall& call) {
  switch (call.number) {
    case SYS_futex:
      return waits_for_mutex(call) ? Wait::kLock : Wait::kSignal;
    case SYS_flock:
    case SYS_fcntl:
    case SYS_semop:
    case SYS_semtimedop:
      return Wait::kLock;
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall:
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
      return Wait::kSleep;
    case SYS_read:
    case SYS_readv:
      return wait_on_descriptor(call, call.words[0], true);
    case SYS_write:
    case SYS_writev:
      return wait_on_descriptor(call, call.words[0], false);
    case SYS_openat:  // of a named pipe, since a disk does not sleep interruptibly
      return Wait::kPipe;
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_connect:
      return Wait::kSocket;
    case SYS_accept:
    case SYS_accept4:
      return Wait::kServing;
    case SYS_wait4:
    case SYS_waitid:
      return Wait::kJoin;
    case SYS_ppoll:
      return wait_in_poll(call);
    case SYS_pselect6:
      return wait_in_select(call);
    case SYS_epoll_pwait:
      return Wait::kPoll;
#ifdef SYS_poll  // newer architectures lack these
    case SYS_poll:
      return wait_in_poll(call);
    case SYS_select:
      return wait_in_select(call);
    case SYS_epoll_wait:
      return Wait::kPoll;
    case SYS_pause:
      return Wait::kSleep;
#endif
    default:
      return Wait::kUnknown;
  }
}

}  // namespace

KernelWait read_kernel_wait(const OwnThread& thread) {
  return read_kernel_wait(own_thread_directory(thread.tid), thread.state);
}

KernelWait read_kernel_wait(const std::string& directory, char state) {
  if (state == 'R') return {Wait::kRunning};
  const std::string line = read_file(cat(directory, "/syscall")).value_or("");
  if (line.starts_with("running")) return {Wait::kRunning};
  const BlockedCall call = parse_call(directory, line);
  KernelWait wait;
  if (call.words.size() == 8) wait = {wait_in(call), waits_for_mutex(call) ? mutex_owner(call) : 0};
  if (call.words.size() >= 2) {
    wait.stack_pointer = call.words.end()[-2];
    wait.address = call.words.back();
  }
  if (state == 'D') wait.wait = Wait::kDisk;
  if (state == 'T' || state == 't') wait.wait = Wait::kStopped;
  return wait;
}

}  // namespace memvigil
