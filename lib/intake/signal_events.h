#pragma once

#include <vector>

#include "model/process.h"

// Only a parent learns which signal ended a process, and only the sender knows that it was meant.
namespace memvigil {

// Safe in a signal handler. It makes no system call where the clock needs none.
void note_signal(int pid, int signal, bool is_sent) noexcept;

// Whether a child has crashed or been killed, and not by this process.
bool has_seen_a_violent_death() noexcept;

// Those since the last call, as far as there was room.
std::vector<SignalEvent> take_signal_events();

}  // namespace memvigil
