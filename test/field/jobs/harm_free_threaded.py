"""Busy threads on a free-threaded Python, where each gc.get_referents stops the world. Bare, it takes 3 s."""

import ctypes
import threading
import time

import memvigil

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
done = threading.Event()


def prefetch():
    while not done.is_set():
        _ = {str(word): [word] for word in range(400)}


for _ in range(4):
    threading.Thread(target=prefetch).start()
for _ in range(150):
    ctypes.memset(libc.malloc(1 << 20), 1, 1 << 20)
    time.sleep(0.005)
    memvigil.step()
done.set()
