#pragma once

#include "monitors/leak/holder_board.h"
#include "monitors/python/shield.h"

namespace memvigil::python {

// For a thread that runs Python: a new reference to a module that is in no sys.modules, through which the
// holder search reads the heap and the board. It needs no ctypes, which a process without a framework may not
// have imported. Null if this interpreter cannot be read. _holders/native.py describes the functions.
Object make_search_module();

// The board that the module uses, in this process but not in its children.
void set_search_board(HolderBoard* board);

}  // namespace memvigil::python
