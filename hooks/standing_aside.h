#pragma once

// Where the hooks do not belong, they take themselves out at their first call:
//  - on musl, or a glibc older than the library needs, where much of what it imports is null;
//  - beside a sanitizer's allocator, whose reports, stacks and leak check must be as without memvigil.
// That call may come before libc or the sanitizer is ready, so it starts with no call to either.
namespace memvigil {

bool has_unfit_libc();
bool has_thread_sanitizer();
bool stands_aside();

// Leads the job's references past the hooks, and memvigil's own past the sanitizer. Once is enough.
void stand_aside();

// The definition that memvigil's export hides, found without the loader's help. Null if there is none.
void* find_hidden_definition(const char* name);

}  // namespace memvigil
