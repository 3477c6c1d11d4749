#pragma once

#include <linux/filter.h>

#include <span>

namespace memvigil {

// Whether memvigil can work beneath this filter, as beneath a container's: it never does worse than make a
// call fail, allows what it does not name, and leaves threads and files.
bool is_lenient_filter(std::span<const sock_filter> program);

}  // namespace memvigil
