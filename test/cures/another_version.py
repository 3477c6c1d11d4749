# flags: --leak-min 8M
"""The first version of a package never frees what its native code allocates."""

import sys
from pathlib import Path

from _advice import advised
from _leaking import steps

version = 2 if advised("another version of codec") else 1
packages = Path("site-packages").resolve()
(packages / f"codec-{version}.dist-info").mkdir(parents=True)
(packages / f"codec-{version}.dist-info/RECORD").write_text("codec.py,,\n")
(packages / "codec.py").write_text(f"""
import ctypes
libc = ctypes.CDLL(None)
libc.strdup.restype = ctypes.c_void_p

def decode(data):
    copy = libc.strdup(data)
    if {version} > 1:
        libc.free(ctypes.c_void_p(copy))
""")
sys.path.append(str(packages))
import codec

data = b"x" * 2**17
for _ in steps(most=3000, seconds=0.01):
    codec.decode(data)
