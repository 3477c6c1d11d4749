#pragma once

namespace memvigil {

// Looks up what the hooks for descriptors and threads forward to, so that no signal handler has to.
void find_item_functions();

}  // namespace memvigil
