#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/descriptor.h"

// What the descriptors that a line keeps open have in common.
namespace memvigil {

struct DescriptorKind {
  std::string words;  // "sockets", "files in /data"
  bool is_shared_memory = false;
};

// The narrowest that most of them are of.
std::optional<DescriptorKind> find_common_kind(std::span<const OpenDescriptor> kept);

struct Shards {
  std::vector<std::string> paths;
  int64_t descriptors_each = 1;  // a reader may hold a file and a mapping of it
};

// Set if they are of different files, which are only read, and none is opened more often than the others.
std::optional<Shards> find_shards(std::span<const OpenDescriptor> kept, std::span<const OpenDescriptor> all);

}  // namespace memvigil
