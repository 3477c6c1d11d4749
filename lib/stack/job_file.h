#pragma once

#include <sys/stat.h>

#include <string>

#include "base/files.h"

namespace memvigil {

// Opens a file of the job's for reading, if it is a regular one: to open a pipe or a device is to take part.
// It may hang, and closing it drops the POSIX locks of the caller's descriptor table. So all that calls this
// runs within a CodeReader.
File open_job_file(const std::string& path, struct stat* status = nullptr);

}  // namespace memvigil
