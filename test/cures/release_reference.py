# flags: --leak-min 8M
# slow: yes
"""An extension keeps a reference to each object that it makes."""

import ctypes
import subprocess
from pathlib import Path

from _advice import advised
from _leaking import steps

release = "Py_DecRef(record);" if advised("Py_DECREF") else ""
Path("records.c").write_text(f"""
void* PyBytes_FromStringAndSize(const char*, long);
void Py_DecRef(void*);
static char text[1 << 17];
void read_record(void) {{
  void* record = PyBytes_FromStringAndSize(text, sizeof text);
  {release}
}}
""")
subprocess.run(["gcc", "-g", "-shared", "-fPIC", "records.c", "-o", "records.so"], check=True)
records = ctypes.PyDLL("./records.so")
for _ in steps(most=3000, seconds=0.01):
    records.read_record()
