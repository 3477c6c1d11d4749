#pragma once

#include <elf.h>

namespace memvigil {

// An entry of the library's dynamic section, which loaders pass over: it needs glibc 2.N or later.
inline constexpr Elf64_Sxword kGlibcFloorTag = DT_LOOS + 0x6d76;

}  // namespace memvigil
