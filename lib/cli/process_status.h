#pragma once

namespace memvigil {

// `memvigil status PID`: what /proc says of any process over so many seconds. Returns the exit status.
int show_process_status(int pid, double seconds, bool as_json, bool in_full);

}  // namespace memvigil
