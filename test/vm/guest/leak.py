"""Leaks 1 MiB a step, for so many steps or until something stops it."""

import sys
import time

import memvigil

kept = []
while [str(len(kept))] != sys.argv[1:]:
    kept.append(b"x" * (1 << 20) + bytes(len(kept) % 2))
    time.sleep(0.1)
    memvigil.step()
