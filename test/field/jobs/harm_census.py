"""A big heap of Python objects, beside a native leak that makes the holder search look everywhere."""

import ctypes
import gc
import resource
import sys
import time

import memvigil


class Example:
    __slots__ = ("label",)


gc.disable()
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
make = Example if sys.argv[1] == "instances" else list
data = [make() for _ in range(int(sys.argv[2]))]
before, longest = resource.getrusage(0).ru_maxrss, 0.0
for _ in range(200):
    ctypes.memset(libc.malloc(1 << 20), 1, 1 << 20)
    time.sleep(0.02)
    start = time.thread_time()
    memvigil.step()
    longest = max(longest, time.thread_time() - start)
added = (resource.getrusage(0).ru_maxrss - before) // 1024 - 200
print(f"longest pause {longest:.2f} CPU s, added {added} MiB")
sys.exit(longest > 0.1 or added > 32)
