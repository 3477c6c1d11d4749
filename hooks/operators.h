#pragma once

namespace memvigil {

// Decides once how operator new and delete are served, before a later dlopen() can change the answer.
void choose_operator_route();

}  // namespace memvigil
