#include "cli/attach/safe_point.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstring>

#include "base/files.h"
#include "base/text.h"
#include "probe/kernel_wait.h"

namespace memvigil {
namespace {

// The loader's locks are recursive mutexes that lie side by side, at a place in its state that it does not
// publish. dlopen()'s is the first. Nothing if any is taken.
std::optional<uint64_t> find_free_load_lock(const StoppedThread& thread, const ProcessImage& image) {
  const uint64_t length = image.mapping_at(thread.loader_state).end - thread.loader_state;
  const std::string state = image.read(thread.loader_state, std::min<uint64_t>(length, 8192));
  const size_t size = state.size();
  for (size_t start = 0; start < size; start += alignof(pthread_mutex_t)) {
    int locks = 0;
    bool is_taken = false;
    for (size_t at = start; at + sizeof(pthread_mutex_t) <= size; at += sizeof(pthread_mutex_t), ++locks) {
      pthread_mutex_t mutex;
      std::memcpy(&mutex, &state[at], sizeof mutex);
      const auto& fields = mutex.__data;
      if (fields.__kind != PTHREAD_MUTEX_RECURSIVE_NP || fields.__list.__prev != nullptr ||
          fields.__list.__next != nullptr)
        break;
      is_taken = is_taken || fields.__lock != 0;
    }
    if (locks >= 2) return is_taken ? std::nullopt : std::optional(thread.loader_state + start);
  }
  return std::nullopt;
}

bool may_hold_allocator_lock(const ProcessImage& image, uint64_t address) {
  const std::string path = image.mapping_at(address).path;
  const auto is_this_module = [&](std::string_view other) { return other == path && path.starts_with('/'); };
  return is_part_of_glibc(path) || path == "[vdso]" || contains(base_name(path), "malloc") ||
         image.find_symbol(is_this_module, "malloc") != 0;
}

// No allocator waits in these ways. One does wait for its own locks, and read the kernel's files.
bool waits_for_the_job(int pid) {
  const std::string directory = cat("/proc/", pid, "/task/", pid);
  const std::string line = read_file(directory + "/syscall").value_or("");
  const auto words = split(line, " ");
  if (words.size() < 3) return false;
  const int64_t call = parse_integer(words[0]).value_or(-1);
  const auto argument = [&](size_t index) {
    return parse_integer(words[index + 1].substr(2), 16).value_or(-1);
  };
  if (call == SYS_futex)
    return (argument(1) & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;  // as conditions and joins do
  if (call == SYS_read)
    return !starts_with_any(read_link(cat(directory, "/fd/", argument(0))), {"/proc/", "/sys/"});
  const Wait wait = read_kernel_wait(directory, 'S').wait;
  return call != SYS_openat && wait != Wait::kUnknown && wait != Wait::kLock && wait != Wait::kRunning;
}

}  // namespace

bool is_part_of_glibc(std::string_view path) {
  return starts_with_any(base_name(path), {"libc.so", "libc-2.", "ld-", "libpthread", "libdl.", "libdl-"});
}

int own_pid_of(int pid) {
  const std::string status = read_file(cat("/proc/", pid, "/status")).value_or("");
  for (const std::string_view line : split(status, "\n")) {
    if (line.starts_with("NSpid:"))
      return static_cast<int>(parse_integer(split(line, "\t").back()).value_or(pid));
  }
  return pid;
}

std::string read_blocked_signals(int pid) {
  const std::string status = read_file(cat("/proc/", pid, "/status")).value_or("");
  const size_t start = std::min(status.find("SigBlk:"), status.size());
  return status.substr(start, status.find('\n', start) - start);
}

bool waits_at_unsafe_point(int pid) {
  const std::string line = read_file(cat("/proc/", pid, "/task/", pid, "/syscall")).value_or("");
  const auto words = split(trim(line), " ");
  if (words.size() < 3) return false;
  const auto address = static_cast<uint64_t>(parse_integer(words.back().substr(2), 16).value_or(0));
  // A stop would cut these short.
  const int64_t call = parse_integer(words[0]).value_or(-1);
  if (call == SYS_write || call == SYS_writev || call == SYS_sendto || call == SYS_sendmsg) return true;
  return may_hold_allocator_lock(ProcessImage(pid), address) && !waits_for_the_job(pid);
}

std::optional<uint64_t> load_lock_at_safe_point(const StoppedThread& thread, const ProcessImage& image) {
  // A fibre's stack may be too small. A handler blocks its own signal.
  if (image.mapping_at(thread.stack_pointer).path != "[stack]" ||
      read_blocked_signals(thread.pid) != thread.usual_blocked_signals)
    return std::nullopt;
  if (may_hold_allocator_lock(image, thread.address) && !waits_for_the_job(thread.pid)) return std::nullopt;
  return find_free_load_lock(thread, image);
}

}  // namespace memvigil
