#pragma once

#include <sys/user.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "cli/attach/process_image.h"

// All that depends on the processor. A signal frame is a thread's whole state, which the system call
// rt_sigreturn takes from the stack and puts in force. The "restorer" is code that makes that call.
namespace memvigil {

using Registers = user_regs_struct;

// A multiple of 64, as a frame's address must be. The vector registers come on top.
inline constexpr uint64_t kFrameSize = 5120;

uint64_t program_counter(const Registers& registers);
uint64_t stack_pointer(const Registers& registers);
uint64_t find_restorer(const ProcessImage& image);

// Of a stopped thread. Nothing if a frame cannot hold them now.
std::optional<std::string> read_vector_registers(int tid);

// A stop makes epoll_wait() and its like fail with EINTR, though no signal came. This undoes that.
Registers without_interruption(Registers stopped);
// The same after a frame has been taken, which makes the kernel forget how to go on with a timed wait.
Registers with_wait_begun_anew(const Registers& stopped, const ProcessImage& image);
// For a frame, from which the kernel restarts no call.
Registers before_system_call(Registers stopped);

// Registers with which a thread takes `frame` at once, or after a call.
Registers taking(Registers base, uint64_t frame, uint64_t restorer);
Registers calling(Registers base, uint64_t function, std::array<uint64_t, 2> arguments, uint64_t frame,
                  uint64_t restorer);

std::string encode_frame(uint64_t address, const Registers& registers, uint64_t blocked_signals,
                         const std::string& vector_registers, uint64_t restorer);

}  // namespace memvigil
