#pragma once

#include "loaded_module.h"

// Asks the dynamic loader what a lookup would give if memvigil were not there.
namespace memvigil::device {

using Dlsym = void* (*)(void* handle, const char* name);

// glibc's own dlsym, and the one that memvigil's hides: glibc's again, or another interposer's.
Dlsym glibc_dlsym();
Dlsym next_dlsym();

link_map* module_of(const void* address);
link_map* own_module();
bool is_own(const void* address);

// Whether dlopen() brought memvigil in, so that the job's own definitions come before its exports.
bool is_loaded_late();

// What the job's calls would reach without memvigil, among the global modules. It may leave an error.
void* find_next(const char* name);

// Whether another module lists this one as needed, and so shares its scope with it.
bool is_dependency(const link_map* module);

// The searches below never return memvigil's own symbol, and leave no error for dlerror().
// `version` is what the reference asks for, or null.

// Among the global modules, but for those that were preloaded before memvigil.
void* find_global(const char* name, const char* version = nullptr);

// In `module` and its dependencies. Their constructors must have begun, or this would run them.
void* find_local(const link_map* module, const char* name, const char* version = nullptr);

// Globally, else in any module.
void* find_anywhere(const char* name);

}  // namespace memvigil::device
