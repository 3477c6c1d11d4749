"""Scores model-written code in a forked child that is confined by a seccomp allow-list, as code-RL rewards do."""

import ctypes
import os
import struct
import sys
import time

# read write close mmap mprotect munmap brk rt_sigaction rt_sigprocmask rt_sigreturn mremap madvise exit futex
# clock_gettime exit_group getrandom
ALLOWED = [0, 1, 3, 9, 10, 11, 12, 13, 14, 15, 25, 28, 60, 202, 228, 231, 318]
OTHERS = {"kill": 0x80000000, "errno": 0x50001}[sys.argv[1]]
libc = ctypes.CDLL(None)


def confine():
    rules = [(0x20, 0, 0, 0)]
    for number in ALLOWED:
        rules += [(0x15, 0, 1, number), (0x06, 0, 0, 0x7FFF0000)]
    rules.append((0x06, 0, 0, OTHERS))
    text = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    program = struct.pack("HP", len(rules), ctypes.addressof(text))
    assert libc.prctl(38, 1, 0, 0, 0) == 0 and libc.prctl(22, 2, program, 0, 0) == 0


statuses = []
for _ in range(10):
    if (child := os.fork()) == 0:
        confine()
        os._exit(0 if sum(list(range(200_000))) == 19999900000 else 1)
    statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    time.sleep(0.05)
print("statuses", statuses)
sys.exit(any(statuses))
