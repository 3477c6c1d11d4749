# flags: --leak-min 8M
# slow: yes
"""A scratch buffer is never deleted."""

from _advice import advised
from _native import run_program

release = "delete[] scratch;" if advised("delete or free it") else ""
run_program(
    f"void step() {{\n char* scratch = new char[1 << 17];\n std::memset(scratch, 1, 1 << 17); {release} }}"
)
