#pragma once

namespace memvigil {

// dlsym for prctl and syscall. ctypes and its like take them from libc's own handle, past any preload.
void* look_up_confining(void* handle, const char* name);

}  // namespace memvigil
