#pragma once

#include <dlfcn.h>

// dlsym, past memvigil's hook.
static const auto glibc_dlsym = reinterpret_cast<void* (*)(void*, const char*)>(
    dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.17") ?: dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.2.5"));
