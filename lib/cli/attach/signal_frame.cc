#include "cli/attach/signal_frame.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/text.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace memvigil {
namespace {

template <typename Value>
void put_at(std::string& bytes, size_t offset, const Value& value) {
  std::memcpy(&bytes[offset], &value, sizeof value);
}

template <typename Value>
Value get_at(const std::string& bytes, size_t offset) {
  Value value{};
  std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

std::string read_register_set(int tid, uintptr_t kind, size_t most) {
  std::string bytes(most, '\0');
  iovec buffer{bytes.data(), bytes.size()};
  bytes.resize(ptrace(PTRACE_GETREGSET, tid, kind, &buffer) == 0 ? buffer.iov_len : 0);
  return bytes;
}

ucontext_t context_blocking(uint64_t signals) {
  ucontext_t context{};
  context.uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE;  // not valid, so the alternate stack stays as it is
  std::memcpy(&context.uc_sigmask, &signals, sizeof signals);
  return context;
}

}  // namespace

#ifdef __x86_64__

namespace {

constexpr uint64_t kContextOffset = 64;  // the return address lies just below
constexpr size_t kLegacyVectorSize = 512;

// The kernel's own error numbers.
constexpr int64_t kRestartFirst = -512;
constexpr int64_t kRestartWithoutHandler = -514;
constexpr int64_t kRestartFromNotes = -516;

bool call_has_given(const Registers& registers, int64_t result) {
  return static_cast<int64_t>(registers.orig_rax) >= 0 && static_cast<int64_t>(registers.rax) == result;
}

}  // namespace

uint64_t program_counter(const Registers& registers) { return registers.rip; }
uint64_t stack_pointer(const Registers& registers) { return registers.rsp; }

uint64_t find_restorer(const ProcessImage& image) {
  return image.find_code(
      [](std::string_view path) {
        return starts_with_any(base_name(path), {"libc.", "libc-"});
      },
      {"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9});
}

// The kernel takes only the legacy part of an area that is not marked at both ends, or that is larger than
// the thread's own. So it is cut to the features in use.
std::optional<std::string> read_vector_registers(int tid) {
  constexpr size_t kMarkOffset = 464;
  constexpr unsigned kProtectionKeys = 9;
  std::string area = read_register_set(tid, NT_X86_XSTATE, 65536);
  if (area.empty() && errno == ENODEV) area = read_register_set(tid, NT_PRFPREG, kLegacyVectorSize);
  if (area.size() <= kLegacyVectorSize) return area.empty() ? std::nullopt : std::optional(area);
  const auto present = get_at<uint64_t>(area, kMarkOffset);
  auto features = get_at<uint64_t>(area, kLegacyVectorSize) | 3;
  uint32_t size = kLegacyVectorSize + 64;
  for (unsigned feature = 2; feature < 63; ++feature) {
    if ((present >> feature & 1) == 0) continue;
    std::array<unsigned, 4> answer{};
    __cpuid_count(0xd, feature, answer[0], answer[1], answer[2], answer[3]);
    const uint32_t end = answer[1] + answer[0];
    if (feature == kProtectionKeys && end <= area.size() && get_at<uint32_t>(area, answer[1]) != 0)
      features |= uint64_t{1} << feature;
    if ((features >> feature & 1) != 0) size = std::max(size, end);
  }
  if (size > area.size()) return std::nullopt;
  area.resize(size + FP_XSTATE_MAGIC2_SIZE);
  put_at(area, kMarkOffset,
         _fpx_sw_bytes{FP_XSTATE_MAGIC1, static_cast<uint32_t>(area.size()), features, size});
  put_at(area, kLegacyVectorSize, features);
  put_at(area, size, uint32_t{FP_XSTATE_MAGIC2});
  return area;
}

Registers without_interruption(Registers stopped) {
  if (call_has_given(stopped, -EINTR) && stopped.orig_rax != SYS_close) stopped.rax = kRestartWithoutHandler;
  return stopped;
}

Registers with_wait_begun_anew(const Registers& stopped, const ProcessImage& image) {
  Registers anew = without_interruption(stopped);
  if (!call_has_given(anew, kRestartFromNotes)) return anew;
  anew.rax = kRestartWithoutHandler;
  if (anew.orig_rax != SYS_restart_syscall) return anew;
  // An earlier stop has replaced the call's number. The instruction before the call may still have it.
  constexpr uint8_t kMoveToEax = 0xb8;
  anew.orig_rax = image.value_at<uint32_t>(anew.rip - 6);
  const std::array timed_waits{SYS_nanosleep, SYS_clock_nanosleep, SYS_poll, SYS_futex};
  if (image.value_at<uint8_t>(anew.rip - 7) != kMoveToEax ||
      std::ranges::count(timed_waits, static_cast<int>(anew.orig_rax)) == 0)
    anew.rax = -EINTR;
  return anew;
}

Registers before_system_call(Registers stopped) {
  for (int64_t result = kRestartFirst; result >= kRestartWithoutHandler; --result) {
    if (!call_has_given(stopped, result)) continue;
    stopped.rax = stopped.orig_rax;
    stopped.rip -= 2;
  }
  return stopped;
}

Registers taking(Registers base, uint64_t frame, uint64_t restorer) {
  base.rip = restorer;
  base.rsp = frame + kContextOffset;
  base.orig_rax = -1;
  return base;
}

Registers calling(Registers base, uint64_t function, std::array<uint64_t, 2> arguments, uint64_t frame,
                  uint64_t /*restorer*/) {
  base.rip = function;
  base.rsp = frame + kContextOffset - sizeof(uint64_t);
  base.rdi = arguments[0];
  base.rsi = arguments[1];
  base.eflags = 0;
  return base;
}

std::string encode_frame(uint64_t address, const Registers& registers, uint64_t blocked_signals,
                         const std::string& vector_registers, uint64_t restorer) {
  constexpr uint64_t kHasExtendedStateAndStackSegment = 7;
  ucontext_t context = context_blocking(blocked_signals);
  context.uc_flags = kHasExtendedStateAndStackSegment;
  const Registers& r = registers;
  const std::array general{r.r8,
                           r.r9,
                           r.r10,
                           r.r11,
                           r.r12,
                           r.r13,
                           r.r14,
                           r.r15,
                           r.rdi,
                           r.rsi,
                           r.rbp,
                           r.rbx,
                           r.rdx,
                           r.rax,
                           r.rcx,
                           r.rsp,
                           r.rip,
                           r.eflags,
                           r.cs | r.ss << 48};
  std::ranges::copy(general, context.uc_mcontext.gregs);
  context.uc_mcontext.fpregs = reinterpret_cast<fpregset_t>(address + kFrameSize);
  std::string frame(kFrameSize, '\0');
  put_at(frame, kContextOffset - sizeof restorer, restorer);
  put_at(frame, kContextOffset, context);
  return frame + vector_registers;
}

#else  // aarch64, where the kernel has already stepped back before a call that it will restart

uint64_t program_counter(const Registers& registers) { return registers.pc; }
uint64_t stack_pointer(const Registers& registers) { return registers.sp; }

uint64_t find_restorer(const ProcessImage& image) {
  return image.find_code([](std::string_view path) { return path == "[vdso]"; },
                         {"\x68\x11\x80\xd2\x01\0\0\xd4", 8});
}

// Only the fixed-size registers are saved, so the scalable ones must not be in use.
std::optional<std::string> read_vector_registers(int tid) {
  constexpr uintptr_t kScalable = 0x405;
  constexpr uintptr_t kStreaming = 0x40b;
  constexpr uintptr_t kMatrix = 0x40c;
  constexpr size_t kHeaderSize = 16;
  for (const uintptr_t kind : {kScalable, kStreaming, kMatrix}) {
    const std::string header = read_register_set(tid, kind, kHeaderSize);
    if (header.size() == kHeaderSize && get_at<uint32_t>(header, 0) > kHeaderSize &&
        (kind == kMatrix || get_at<uint16_t>(header, 12) % 2 == 1))
      return std::nullopt;
  }
  const std::string fixed = read_register_set(tid, NT_PRFPREG, sizeof(user_fpsimd_struct));
  return fixed.size() == sizeof(user_fpsimd_struct) ? std::optional(fixed) : std::nullopt;
}

Registers without_interruption(Registers stopped) { return stopped; }
Registers with_wait_begun_anew(const Registers& stopped, const ProcessImage& /*image*/) { return stopped; }
Registers before_system_call(Registers stopped) { return stopped; }

Registers taking(Registers base, uint64_t frame, uint64_t restorer) {
  base.pc = restorer;
  base.sp = frame;
  base.pstate = 0;
  return base;
}

Registers calling(Registers base, uint64_t function, std::array<uint64_t, 2> arguments, uint64_t frame,
                  uint64_t restorer) {
  base = taking(base, frame, function);
  base.regs[0] = arguments[0];
  base.regs[1] = arguments[1];
  base.regs[30] = restorer;
  return base;
}

std::string encode_frame(uint64_t /*address*/, const Registers& registers, uint64_t blocked_signals,
                         const std::string& vector_registers, uint64_t /*restorer*/) {
  ucontext_t context = context_blocking(blocked_signals);
  std::ranges::copy(registers.regs, context.uc_mcontext.regs);
  context.uc_mcontext.sp = registers.sp;
  context.uc_mcontext.pc = registers.pc;
  context.uc_mcontext.pstate = registers.pstate;
  const auto fixed = get_at<user_fpsimd_struct>(vector_registers, 0);
  fpsimd_context record{{FPSIMD_MAGIC, sizeof record}, fixed.fpsr, fixed.fpcr};
  std::ranges::copy(fixed.vregs, record.vregs);
  std::memcpy(context.uc_mcontext.__reserved, &record, sizeof record);
  std::string frame(kFrameSize, '\0');
  put_at(frame, sizeof(siginfo_t), context);
  return frame;
}

#endif

}  // namespace memvigil
