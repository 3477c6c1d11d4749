#include "stack/elf_file.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/text.h"
#include "stack/job_file.h"

namespace memvigil {
namespace {

// Rules out nearly all of a large binary's symbols, several times faster than a search would.
class PageFilter {
 public:
  explicit PageFilter(std::span<const uint64_t> addresses) {
    for (const uint64_t address : addresses) {
      for (const uint64_t start : {address, address - kPage}) may_start_in_[index_of(start)] = true;
    }
  }

  bool may_hold(uint64_t start, uint64_t size) const {
    return size > kPage || may_start_in_[index_of(start)];
  }

 private:
  static constexpr uint64_t kPage = 4096;
  static constexpr size_t kPages = 16384;
  static size_t index_of(uint64_t address) { return address / kPage % kPages; }

  std::array<bool, kPages> may_start_in_{};
};

}  // namespace

template <typename T>
std::vector<T> ElfFile::read_array(uint64_t offset, size_t count) const {
  std::vector<T> items(count);
  items.resize(file_.read_at(offset, items.data(), count * sizeof(T)) / sizeof(T));
  return items;
}

ElfFile::ElfFile(const std::string& path) : file_(open_job_file(path)) {
  file_.read_at(0, &header_, sizeof header_);
  if (std::memcmp(header_.e_ident, ELFMAG, SELFMAG) != 0 || header_.e_ident[EI_CLASS] != ELFCLASS64) return;
  segments_ = read_array<Elf64_Phdr>(header_.e_phoff, header_.e_phnum);
  sections_ = read_array<Elf64_Shdr>(header_.e_shoff, header_.e_shnum);
}

uint64_t ElfFile::address_of(uint64_t file_offset) const {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type == PT_LOAD && file_offset - segment.p_offset < segment.p_filesz) {
      return file_offset - segment.p_offset + segment.p_vaddr;
    }
  }
  return file_offset;
}

std::string ElfFile::read_string(const Elf64_Shdr& table, uint64_t offset) const {
  constexpr size_t kLongestName = 2048;
  const auto letters = read_array<char>(table.sh_offset + offset, kLongestName);
  return {letters.begin(), std::ranges::find(letters, '\0')};
}

// Until `visit` returns false. It gets a batch of symbols, and the table of their names.
template <typename Visit>
void ElfFile::visit_symbols(Visit visit) const {
  constexpr size_t kSymbolsAtOnce = 2048;
  auto table = std::ranges::find(sections_, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
  if (table == sections_.end())
    table = std::ranges::find(sections_, Elf64_Word{SHT_DYNSYM}, &Elf64_Shdr::sh_type);
  if (table == sections_.end() || table->sh_link >= sections_.size()) return;
  const size_t count = table->sh_size / sizeof(Elf64_Sym);
  std::vector<Elf64_Sym> buffer(kSymbolsAtOnce);
  for (size_t first = 0; first < count; first += kSymbolsAtOnce) {
    const size_t bytes = file_.read_at(table->sh_offset + first * sizeof(Elf64_Sym), buffer.data(),
                                       std::min(kSymbolsAtOnce, count - first) * sizeof(Elf64_Sym));
    const std::span symbols(buffer.data(), bytes / sizeof(Elf64_Sym));
    if (symbols.empty() || !visit(symbols, sections_[table->sh_link])) return;
  }
}

std::string ElfFile::variable_at(uint64_t address, bool is_thread_local) const {
  std::string name;
  visit_symbols([&](std::span<const Elf64_Sym> symbols, const Elf64_Shdr& strings) {
    const auto found = std::ranges::find_if(symbols, [&](const Elf64_Sym& symbol) {
      return ELF64_ST_TYPE(symbol.st_info) == (is_thread_local ? STT_TLS : STT_OBJECT) &&
             address - symbol.st_value < symbol.st_size;
    });
    if (found != symbols.end()) name = read_string(strings, found->st_name);
    return name.empty();
  });
  return name;
}

std::vector<std::string> ElfFile::functions_at(std::span<const uint64_t> addresses) const {
  std::vector<std::string> names(addresses.size());
  const PageFilter wanted(addresses);
  size_t unnamed = addresses.size();
  visit_symbols([&](std::span<const Elf64_Sym> symbols, const Elf64_Shdr& strings) {
    for (const Elf64_Sym& symbol : symbols) {
      if (!wanted.may_hold(symbol.st_value, symbol.st_size) || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC)
        continue;
      auto address = std::ranges::lower_bound(addresses, symbol.st_value);
      for (; address != addresses.end() && *address - symbol.st_value < symbol.st_size; ++address) {
        std::string& name = names[address - addresses.begin()];
        if (!name.empty()) continue;
        name = read_string(strings, symbol.st_name);
        unnamed -= name.empty() ? 0 : 1;
      }
    }
    return unnamed > 0;
  });
  return names;
}

bool ElfFile::has_debug_file_for(const Elf64_Shdr& note) const {
  constexpr size_t kIdOffset = sizeof(Elf64_Nhdr) + sizeof "GNU";
  constexpr size_t kLongestId = 64;
  if (note.sh_size <= kIdOffset || note.sh_size > kIdOffset + kLongestId) return false;
  std::string id;
  for (const uint8_t byte : read_array<uint8_t>(note.sh_offset + kIdOffset, note.sh_size - kIdOffset))
    id += hexadecimal(0x100 | byte).substr(1);
  return id.size() > 2 &&
         access(cat("/usr/lib/debug/.build-id/", id.substr(0, 2), '/', id.substr(2), ".debug").c_str(),
                R_OK) == 0;
}

uint64_t ElfFile::debug_info_bytes() const {
  constexpr uint64_t kBytesPerByteOfCode = 10;
  if (header_.e_shstrndx >= sections_.size()) return 0;
  uint64_t code = 0;
  bool is_separate = false;
  for (const Elf64_Shdr& section : sections_) {
    code += (section.sh_flags & SHF_EXECINSTR) != 0 ? section.sh_size : 0;
    if ((section.sh_flags & SHF_ALLOC) != 0 && section.sh_type != SHT_NOTE) continue;
    const std::string name = read_string(sections_[header_.e_shstrndx], section.sh_name);
    if (name == ".debug_info" || name == ".zdebug_info") return section.sh_size;
    is_separate = is_separate || name == ".gnu_debuglink" ||
                  (name == ".note.gnu.build-id" && has_debug_file_for(section));
  }
  return is_separate ? kBytesPerByteOfCode * code : 0;
}

}  // namespace memvigil
