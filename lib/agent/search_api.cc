#include "memvigil/integration.h"
#include "monitors/leak/search_module.h"

void* memvigil_search_module(void) { return memvigil::python::make_search_module(); }
