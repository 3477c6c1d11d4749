// Programs that a job might start. None knows of memvigil.
//   bystander work|large|long|threads|children|strict
//   bystander prctl|seccomp|tsync kill|errno|lenient young|watched exit|_exit|COMMAND...
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string_view>
#include <thread>
#include <vector>

namespace {

// Large enough to be sampled, each time.
void allocate(size_t blocks, size_t bytes) {
  std::vector<void*> held(blocks);
  for (void*& block : held) block = std::memset(std::malloc(bytes), 1, 1);
  for (void* block : held) std::free(block);
}

void work() {
  for (int round = 0; round < 50; ++round) allocate(2000, 4000);
  allocate(3, 4 << 20);
  const int file = memfd_create("shared", 0);
  if (ftruncate(file, 1 << 20) != 0) std::abort();
  munmap(mmap(nullptr, 1 << 20, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), 1 << 20);
  close(file);
}

void start_children() {
  for (const bool is_abrupt : {false, true}) {
    if (fork() == 0) {
      dup2(STDOUT_FILENO, STDERR_FILENO);
      work();
      is_abrupt ? _exit(0) : std::exit(0);
    }
    wait(nullptr);
  }
}

// Past the age at which a process is watched, and the size at which it reads its limits.
void work_long() {
  timespec start{};
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (timespec now = start;
       (now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 < 1700;
       clock_gettime(CLOCK_MONOTONIC, &now)) {
    allocate(3, 40 << 20);
    const timespec pause{0, 20'000'000};
    clock_nanosleep(CLOCK_MONOTONIC, 0, &pause, nullptr);
  }
}

std::vector<sock_filter> filter_for(std::string_view kind, bool starts_programs) {
  std::vector<sock_filter> rules{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)};
  const auto add = [&](unsigned call, unsigned action) {
    rules.insert(rules.end(),
                 {BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, action)});
  };
  if (kind == "lenient") {
    add(SYS_mount, SECCOMP_RET_ERRNO | EPERM);
    rules.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    return rules;
  }
  for (const unsigned call : {SYS_write, SYS_mmap, SYS_munmap, SYS_brk, SYS_exit_group, SYS_clock_gettime,
                              SYS_clock_nanosleep, SYS_getrandom})
    add(call, SECCOMP_RET_ALLOW);
  if (starts_programs) {
    for (const unsigned call : std::initializer_list<unsigned>{
             SYS_execve, SYS_openat, SYS_read, SYS_pread64, SYS_close, SYS_newfstatat, SYS_fstat,
             SYS_mprotect,
#ifdef __x86_64__
             SYS_access, SYS_arch_prctl,
#endif
             SYS_faccessat, SYS_set_tid_address, SYS_set_robust_list, SYS_rseq, SYS_prlimit64, SYS_futex})
      add(call, SECCOMP_RET_ALLOW);
  }
  rules.push_back(
      BPF_STMT(BPF_RET | BPF_K, kind == "kill" ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM));
  return rules;
}

void confine(std::string_view how, std::string_view kind, bool starts_programs) {
  std::vector<sock_filter> rules = filter_for(kind, starts_programs);
  const sock_fprog program{static_cast<unsigned short>(rules.size()), rules.data()};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  const long result = how == "prctl" ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)
                                     : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                               how == "tsync" ? SECCOMP_FILTER_FLAG_TSYNC : 0, &program);
  if (result != 0) std::abort();
}

// Even the clock is forbidden there. The heap must already have the room.
void work_in_strict_mode() {
  allocate(1, 100'000);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0) std::abort();
  for (int round = 0; round < 10'000; ++round) allocate(1, 50'000);
  syscall(SYS_exit, write(STDOUT_FILENO, "done\n", 5) != 5);
}

}  // namespace

int main(int count, char** words) {
  const std::string_view how = words[1];
  if (how == "work") work();
  if (how == "large") allocate(2, 40 << 20);
  if (how == "long") work_long();
  if (how == "threads") std::thread(work).join();
  if (how == "children") start_children();
  if (how == "strict") work_in_strict_mode();
  if (count == 2) return write(STDOUT_FILENO, "done\n", 5) != 5;

  const std::string_view end = words[4];
  const bool starts_program = end != "exit" && end != "_exit";
  if (std::string_view(words[3]) == "watched") work_long();
  confine(how, words[2], starts_program);
  if (starts_program) return execv(words[4], words + 4);
  work_long();
  const int status = write(STDOUT_FILENO, "done\n", 5) != 5;
  if (end == "_exit") _exit(status);
  return status;
}
