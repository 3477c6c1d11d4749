#include "stack/native_unwind.h"

#include <pthread.h>
#include <unwind.h>

#include <atomic>
#include <bit>

#include "base/files.h"
#include "stack/unwind_tables.h"

namespace memvigil {
namespace {

_Unwind_Reason_Code add_frame(_Unwind_Context* context, void* argument) {
  auto& trace = *static_cast<NativeTrace*>(argument);
  const uintptr_t address = _Unwind_GetIP(context);
  if (address == 0 || trace.depth == NativeTrace::kMaxDepth) return _URC_END_OF_STACK;
  trace.addresses[trace.depth++] = address;
  return _URC_NO_REASON;
}

}  // namespace

void capture_native_trace_slowly(NativeTrace& trace) {
  trace.depth = 0;
  _Unwind_Backtrace(add_frame, &trace);
}

}  // namespace memvigil

#ifdef __x86_64__

// libgcc spends about 100 ns a frame on finding and running the same unwind programs. Nearly all of them
// come down to two offsets, so libgcc is asked once for each return address and the offsets are cached.

// Part of libgcc's ABI since GCC 2, with no installed header.
struct LibgccFrameState {
  static constexpr int kRegisters = 18;
  void* cfa;
  void* eh_pointer;
  long cfa_offset;
  long arguments_size;
  std::array<long, kRegisters> saved_at;
  unsigned short cfa_register;
  unsigned short return_column;
  std::array<char, kRegisters> saved_how;
};

extern "C" LibgccFrameState* __frame_state_for(void* address, LibgccFrameState* state);
extern "C" void* __libc_stack_end;

namespace memvigil {
namespace {

enum FrameBase : uint8_t { kOutermost, kUnusual, kStackPointer, kFramePointer };

// One word, so that threads share the cache without a lock.
struct UnwindRule {
  uint64_t base : 2;
  uint64_t frame_words : 18;
  uint64_t saved_rbp_words : 6;  // below the frame's top; 0 if rbp is unchanged
  uint64_t tag : 38;             // the bits of the address that its set does not tell
};

constexpr int kRuleSetBits = 11;
constexpr size_t kRuleWays = 4;
alignas(64) constinit std::array<std::atomic<uint64_t>, kRuleWays << kRuleSetBits> unwind_rules{};

UnwindRule ask_libgcc(uintptr_t address) {
  constexpr int kRbp = 6;
  constexpr int kRsp = 7;
  constexpr int kReturnAddress = 16;
  constexpr char kUnsaved = 0;
  constexpr char kAtOffset = 1;

  void* call = std::bit_cast<void*>(address - 1);
  std::array<void*, 3> bases{};
  if (_Unwind_Find_FDE(call, &bases) == nullptr) return {FrameBase::kOutermost};
  LibgccFrameState state{};
  if (__frame_state_for(call, &state) == nullptr) return {FrameBase::kUnusual};
  if (state.saved_how[kReturnAddress] != kAtOffset) return {FrameBase::kOutermost};

  const long rbp_words = state.saved_how[kRbp] == kAtOffset ? -state.saved_at[kRbp] / 8 : 0;
  const bool usual = (state.cfa_register == kRsp || state.cfa_register == kRbp) && state.cfa_offset > 0 &&
                     state.cfa_offset < (2 << 20) && state.cfa_offset % 8 == 0 &&
                     state.saved_at[kReturnAddress] == -8 &&
                     (state.saved_how[kRbp] == kUnsaved || (rbp_words > 0 && rbp_words < 64));
  if (!usual) return {FrameBase::kUnusual};
  return {state.cfa_register == kRsp ? FrameBase::kStackPointer : FrameBase::kFramePointer,
          static_cast<uint64_t>(state.cfa_offset / 8), static_cast<uint64_t>(rbp_words)};
}

using RuleSet = std::span<std::atomic<uint64_t>, kRuleWays>;

[[gnu::noinline]] UnwindRule learn_rule(uintptr_t address, RuleSet ways) {
  const uint64_t tag = address >> kRuleSetBits;
  if (tag >> 38 != 0) return {FrameBase::kOutermost};
  UnwindRule rule = ask_libgcc(address);
  rule.tag = tag;
  auto entry = std::bit_cast<uint64_t>(rule);
  for (auto& way : ways) entry = way.exchange(entry, std::memory_order_relaxed);  // the oldest drops out
  return rule;
}

// An empty way matches only an address in the first page, and ends the trace there.
// Sanitized, it would leave poison in the frame of its caller, which is not.
[[gnu::always_inline, gnu::no_sanitize_address]] inline UnwindRule rule_for(uintptr_t address) {
  const uint64_t tag = address >> kRuleSetBits;
  const RuleSet ways(&unwind_rules[(address ^ tag) % (1 << kRuleSetBits) * kRuleWays], kRuleWays);
#pragma GCC unroll 4
  for (const auto& way : ways) {
    const auto rule = std::bit_cast<UnwindRule>(way.load(std::memory_order_relaxed));
    if (rule.tag == tag) return rule;
  }
  return learn_rule(address, ways);
}

// Where this thread's stack ends, or 0 on a fibre's. glibc puts a thread's descriptor above its stack.
uintptr_t stack_top(uintptr_t stack_pointer) {
  constexpr uintptr_t kDeepestStack = 8 << 20;
  for (const uintptr_t top : {std::bit_cast<uintptr_t>(__libc_stack_end), uintptr_t{pthread_self()}}) {
    if (top - stack_pointer < kDeepestStack) return top;
  }
  return 0;
}

uintptr_t word_at(uintptr_t address) {
  uintptr_t word = 0;
  return copy_safely(&word, std::bit_cast<const void*>(address), sizeof word) ? word : 0;
}

// Whether `after` follows a call that may have led to `function`: a direct one to it, or an indirect one.
bool may_return_from(uintptr_t after, const void* function) {
  std::array<void*, 3> bases{};
  const uintptr_t bytes = word_at(after - 8);
  if (bytes == 0 || _Unwind_Find_FDE(std::bit_cast<void*>(after - 1), &bases) == nullptr) return false;
  const auto code = std::bit_cast<std::array<uint8_t, 8>>(bytes);
  if (code[3] == 0xe8) {
    const auto distance = static_cast<int32_t>(word_at(after - 4));
    return after + distance == std::bit_cast<uintptr_t>(function);
  }
  const auto is_indirect = [&](size_t at) { return code[at] == 0xff && (code[at + 1] & 0x38) == 0x10; };
  return is_indirect(6) || is_indirect(5) || is_indirect(2);
}

// The kernel does not tell a blocked thread's rbp. It points just below the function's return address.
uintptr_t search_frame_pointer(uintptr_t stack_pointer, uintptr_t address) {
  constexpr uintptr_t kLargestFrame = 8192;
  std::array<void*, 3> bases{};
  if (_Unwind_Find_FDE(std::bit_cast<void*>(address - 1), &bases) == nullptr) return 0;
  for (uintptr_t at = (stack_pointer + 15) / 16 * 16; at < stack_pointer + kLargestFrame; at += 16) {
    if (may_return_from(word_at(at + 8), bases[2])) return at;
  }
  return 0;
}

}  // namespace

void capture_blocked_trace(uintptr_t stack_pointer, uintptr_t address, NativeTrace& trace) {
  trace.depth = 0;
  uintptr_t rbp = 0;
  while (address != 0 && trace.depth < NativeTrace::kMaxDepth) {
    trace.addresses[trace.depth++] = address;
    const UnwindRule rule = rule_for(address);
    if (rule.base == FrameBase::kUnusual || rule.base == FrameBase::kOutermost) return;
    if (rule.base == FrameBase::kFramePointer && rbp == 0) rbp = search_frame_pointer(stack_pointer, address);
    const uintptr_t end =
        (rule.base == FrameBase::kStackPointer ? stack_pointer : rbp) + uintptr_t{rule.frame_words} * 8;
    if (end <= stack_pointer) return;
    if (rule.saved_rbp_words != 0) rbp = word_at(end - uintptr_t{rule.saved_rbp_words} * 8);
    address = word_at(end - 8);
    stack_pointer = end;
  }
}

// Reads stay within the stack, so a rule left from unloaded code can give a wrong trace but no crash.
[[gnu::noinline, gnu::no_sanitize_address]] void capture_native_trace(NativeTrace& trace) {
  const auto* frame = static_cast<const uintptr_t*>(__builtin_frame_address(0));
  uintptr_t rbp = frame[0];
  uintptr_t address = frame[1];
  auto rsp = std::bit_cast<uintptr_t>(frame + 2);
  const uintptr_t top = stack_top(rsp);
  if (top == 0) return capture_native_trace_slowly(trace);

  size_t depth = 0;
  while (address != 0 && depth < NativeTrace::kMaxDepth) {
    trace.addresses[depth++] = address;
    const UnwindRule rule = rule_for(address);
    if (rule.base < FrameBase::kStackPointer) [[unlikely]] {
      if (rule.base == FrameBase::kUnusual) return capture_native_trace_slowly(trace);
      break;
    }
    const uintptr_t end =
        (rule.base == FrameBase::kStackPointer ? rsp : rbp) + uintptr_t{rule.frame_words} * 8;
    if (end <= rsp || end > top) break;
    const auto* words = std::bit_cast<const uintptr_t*>(end);
    if (rule.saved_rbp_words != 0) rbp = *(words - rule.saved_rbp_words);
    address = words[-1];
    rsp = end;
  }
  trace.depth = depth;
}

void forget_unwind_rules() {
  for (auto& slot : unwind_rules) {
    if (slot.load(std::memory_order_relaxed) != 0) slot.store(0, std::memory_order_relaxed);
  }
}

}  // namespace memvigil

#else

void memvigil::capture_native_trace(NativeTrace& trace) { capture_native_trace_slowly(trace); }
void memvigil::capture_blocked_trace(uintptr_t /*stack_pointer*/, uintptr_t address, NativeTrace& trace) {
  trace.addresses[0] = address;
  trace.depth = 1;
}
void memvigil::forget_unwind_rules() {}

#endif
