#pragma once

#include <set>
#include <string>

namespace memvigil {

// Has the file server answer, and takes no lock of the kernel's. A thread that waits here can be killed. One
// that waits for a directory's lock, behind another process that hangs, cannot, and its process cannot end.
void knock_at(const std::string& path);

// For a process that has no thread of memvigil's to wait in its place, as within a library's constructor.
// Whether all these paths are on local disks, or answer a child that the job's wait() does not see.
bool disks_answer(std::set<std::string> paths, double patience);

}  // namespace memvigil
