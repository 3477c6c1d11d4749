"""Idle children load libraries with TLS across glibc's 62-slot boundary. A thread started inside dlopen aborts some."""

import ctypes
import os
import sys
import time

for number in range(56):
    ctypes.CDLL(f"./tls{number}.so")
died = 0
for _ in range(15):
    children = []
    for _ in range(100):
        if (pid := os.fork()) == 0:
            time.sleep(1.6)
            for number in range(56, 68):
                ctypes.CDLL(f"./tls{number}.so")
            os._exit(0)
        children.append(pid)
    died += sum(os.waitpid(pid, 0)[1] != 0 for pid in children)
print(died, "of 1500 children died")
sys.exit(died > 0)
