// Run on libmemvigil.so once it is linked. A job's children inherit the preload, and a loader that cannot
// satisfy a library ends the program. So this takes out all that musl or an older glibc could refuse: each
// import becomes weak and loses its version, and the need for glibc's loader by name gives way to a note of
// the glibc that the imports came from. hooks/standing_aside.cc reads that.
#include <elf.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "../hooks/glibc_floor.h"

namespace {

std::string image;

template <typename T>
T* at(size_t offset) {
  return reinterpret_cast<T*>(&image.at(offset));
}

Elf64_Shdr& section(Elf64_Word type) {
  const auto* header = at<Elf64_Ehdr>(0);
  for (Elf64_Shdr& one : std::span(at<Elf64_Shdr>(header->e_shoff), header->e_shnum)) {
    if (one.sh_type == type) return one;
  }
  std::fprintf(stderr, "the library has no section of type %#x\n", type);
  std::exit(1);
}

template <typename T>
std::span<T> entries(Elf64_Word type) {
  return {at<T>(section(type).sh_offset), section(type).sh_size / sizeof(T)};
}

const char* text(size_t offset) {
  return at<char>(at<Elf64_Shdr>(at<Elf64_Ehdr>(0)->e_shoff)[section(SHT_DYNSYM).sh_link].sh_offset + offset);
}

// Returns the 34 of GLIBC_2.34 for each version's number. The need for libc's first version stays: without
// any, dlvsym() would give the hooks to those who ask for glibc's own functions.
std::map<int, int> keep_first_version() {
  Elf64_Shdr& needs = section(SHT_GNU_verneed);
  std::map<int, int> minors;
  Elf64_Verneed libc{};
  Elf64_Vernaux first{};
  for (size_t left = needs.sh_info, offset = needs.sh_offset; left > 0; --left) {
    const Elf64_Verneed file = *at<Elf64_Verneed>(offset);
    for (size_t count = file.vn_cnt, place = offset + file.vn_aux; count > 0; --count) {
      const Elf64_Vernaux version = *at<Elf64_Vernaux>(place);
      const char* name = text(version.vna_name);
      if (std::string_view(name).starts_with("GLIBC_2.")) {
        minors[version.vna_other] = std::atoi(name + std::strlen("GLIBC_2."));
        if (std::string_view(text(file.vn_file)).starts_with("libc.") &&
            (first.vna_name == 0 || strverscmp(name, text(first.vna_name)) < 0)) {
          libc = file;
          first = version;
        }
      }
      place += version.vna_next;
    }
    offset += file.vn_next;
  }
  *at<Elf64_Verneed>(needs.sh_offset) = {libc.vn_version, 1, libc.vn_file, sizeof libc, 0};
  first.vna_next = 0;
  *at<Elf64_Vernaux>(needs.sh_offset + sizeof libc) = first;
  needs.sh_info = 1;
  return minors;
}

// Returns the newest version that the library cannot do without.
int weaken_imports(std::map<int, int> minors) {
  const std::span symbols = entries<Elf64_Sym>(SHT_DYNSYM);
  const std::span versions = entries<Elf64_Versym>(SHT_GNU_versym);
  int floor = 0;
  for (size_t index = 1; index < symbols.size(); ++index) {
    Elf64_Sym& symbol = symbols[index];
    if (symbol.st_shndx != SHN_UNDEF) continue;
    if (ELF64_ST_BIND(symbol.st_info) != STB_WEAK) floor = std::max(floor, minors[versions[index]]);
    symbol.st_info = ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(symbol.st_info));
    versions[index] = VER_NDX_GLOBAL;
  }
  return floor;
}

}  // namespace

int main(int /*count*/, char** arguments) {
  std::fstream file(arguments[1], std::ios::in | std::ios::out | std::ios::binary);
  image.assign(std::istreambuf_iterator<char>(file), {});
  const int floor = weaken_imports(keep_first_version());
  int notes = 0;
  for (Elf64_Dyn& entry : entries<Elf64_Dyn>(SHT_DYNAMIC)) {
    if (entry.d_tag == DT_VERNEEDNUM) entry.d_un.d_val = 1;
    if (entry.d_tag != DT_NEEDED || !std::string_view(text(entry.d_un.d_val)).starts_with("ld-")) continue;
    entry = {memvigil::kGlibcFloorTag, {static_cast<Elf64_Xword>(floor)}};
    ++notes;
  }
  if (notes == 1 && file.seekp(0).write(image.data(), std::ssize(image)).flush()) return 0;
  std::fprintf(stderr, "cannot loosen the imports of %s\n", arguments[1]);
  return 1;
}
