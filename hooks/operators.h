#pragma once

namespace memvigil {

// Decides once how operator new and delete are served, before a later dlopen() can change the answer.
void choose_operator_route();
// Whether the job's own do, so that only the hooks for them see their blocks.
bool operators_bypass_malloc();

}  // namespace memvigil
