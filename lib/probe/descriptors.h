#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/budget.h"
#include "model/descriptor.h"

// The job's descriptors: those of its main thread. memvigil's threads have tables of their own.
namespace memvigil {

// One system call from Linux 6.2 on, and about a microsecond for each descriptor before. 0 if unknown.
int64_t count_descriptors();
std::vector<Budget> read_descriptor_budgets(int64_t count);

// Those with the highest numbers, lowest first.
std::vector<OpenDescriptor> list_descriptors(size_t most);
// Nothing if it is not open. It does not ask a network file system's server.
std::optional<uint64_t> read_descriptor_inode(int number);

// How many files lie as these do: as deep beneath their common folder, and with one of their extensions.
// Nothing if that is more than `most`.
std::optional<int64_t> count_files_like(const std::vector<std::string>& paths, size_t most);

}  // namespace memvigil
