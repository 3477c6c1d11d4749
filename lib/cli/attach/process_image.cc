#include "cli/attach/process_image.h"

#include <elf.h>
#include <fcntl.h>

#include <algorithm>
#include <map>

#include "base/text.h"

namespace memvigil {

ProcessImage::ProcessImage(int pid) : memory_(cat("/proc/", pid, "/mem"), O_RDONLY) {
  const std::string maps = read_file(cat("/proc/", pid, "/maps")).value_or("");
  for (const std::string_view line : split(maps, "\n")) {
    const auto fields = split(line, " ");
    if (fields.size() < 5) continue;
    const auto bounds = split(fields[0], "-");
    const auto bound = [&](size_t index) {
      return static_cast<uint64_t>(parse_integer(bounds[index], 16).value_or(0));
    };
    const std::string_view path = fields.size() > 5 ? line.substr(fields[5].data() - line.data()) : "";
    mappings_.push_back({bound(0), bound(1), contains(fields[1], "x"), std::string(path)});
  }
}

ProcessImage::Mapping ProcessImage::mapping_at(uint64_t address) const {
  const auto found = std::ranges::find_if(
      mappings_, [&](const Mapping& mapping) { return mapping.start <= address && address < mapping.end; });
  return found != mappings_.end() ? *found : Mapping();
}

std::string ProcessImage::read(uint64_t address, size_t size) const {
  std::string bytes(size, '\0');
  bytes.resize(memory_.read_at(address, bytes.data(), size));
  return bytes;
}

uint64_t ProcessImage::find_symbol_in(uint64_t header_address, std::string_view name) const {
  const auto header = value_at<Elf64_Ehdr>(header_address);
  if (read(header_address, SELFMAG) != ELFMAG || header.e_ident[EI_CLASS] != ELFCLASS64) return 0;
  const uint64_t base = header.e_type == ET_DYN ? header_address : 0;
  std::map<int64_t, uint64_t> tables;  // the loader has made these addresses absolute
  for (size_t index = 0; index < header.e_phnum; ++index) {
    const auto segment = value_at<Elf64_Phdr>(header_address + header.e_phoff + index * sizeof(Elf64_Phdr));
    for (uint64_t at = 0; segment.p_type == PT_DYNAMIC && at < segment.p_memsz; at += sizeof(Elf64_Dyn)) {
      const auto entry = value_at<Elf64_Dyn>(base + segment.p_vaddr + at);
      tables[entry.d_tag] = entry.d_un.d_ptr;
    }
  }
  const auto buckets = value_at<uint32_t>(tables[DT_GNU_HASH]);
  const auto first_hashed = value_at<uint32_t>(tables[DT_GNU_HASH] + 4);
  const auto filter_words = value_at<uint32_t>(tables[DT_GNU_HASH] + 8);
  if (buckets == 0) return 0;
  uint32_t hash = 5381;
  for (const unsigned char letter : name) hash = hash * 33 + letter;
  const uint64_t bucket_table = tables[DT_GNU_HASH] + 16 + 8 * uint64_t{filter_words};
  const auto link_of = [&](uint64_t index) {
    return value_at<uint32_t>(bucket_table + 4 * (buckets + index - first_hashed));
  };
  for (uint64_t index = value_at<uint32_t>(bucket_table + 4 * (hash % buckets)); index != 0; ++index) {
    const auto symbol = value_at<Elf64_Sym>(tables[DT_SYMTAB] + index * sizeof(Elf64_Sym));
    if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) != STT_GNU_IFUNC &&
        read(tables[DT_STRTAB] + symbol.st_name, name.size() + 1) == cat(name, '\0'))
      return base + symbol.st_value;
    if (const uint32_t link = link_of(index); link == 0 || link % 2 == 1) break;
  }
  return 0;
}

// A mere copy of a module's file, as a symbolizer maps one, is not relocated and so gives nothing.
uint64_t ProcessImage::find_symbol(const PathFilter& is_wanted, std::string_view name) const {
  for (const Mapping& mapping : mappings_) {
    if (const uint64_t address = is_wanted(mapping.path) ? find_symbol_in(mapping.start, name) : 0)
      return address;
  }
  return 0;
}

uint64_t ProcessImage::find_code(const PathFilter& is_wanted, std::string_view code) const {
  for (const Mapping& mapping : mappings_) {
    if (!mapping.is_code || !is_wanted(mapping.path)) continue;
    const size_t offset = read(mapping.start, mapping.end - mapping.start).find(code);
    if (offset != std::string::npos) return mapping.start + offset;
  }
  return 0;
}

}  // namespace memvigil
