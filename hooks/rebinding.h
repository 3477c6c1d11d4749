#pragma once

// A library that dlopen() has loaded interposes nothing. So it points each module's references at its hooks.
namespace memvigil {

// From the library's constructor, where the loader's lock keeps other threads from loading. Returns whether
// the job's malloc now goes through the hooks.
bool start_rebinding();
bool is_rebinding();

// For a handle that the job has given to dlsym(), in case that module told nobody of its start.
void rebind_if_new(void* handle);

}  // namespace memvigil
