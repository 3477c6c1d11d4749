// Python 3.10 frees its interpreter's state at exit, and a daemon thread that waits for the GIL reads that
// state when its wait times out. A bare process is gone by then, but our last record takes milliseconds.
// So the job's free of that one block is not passed on. Later Pythons never free it.
#pragma once

namespace memvigil {

// Cheap to repeat, which it needs until the interpreter has started.
void spare_python_state() noexcept;

bool is_spared(const void* block) noexcept;

}  // namespace memvigil
