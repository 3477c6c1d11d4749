"""The plainest leak, for trying ways in and kinds of Python."""

import time

import memvigil

kept = []
for _ in range(300):
    kept.append(b"x" * (1 << 20) + bytes(len(kept) % 2))  # BLAME
    time.sleep(0.02)
    memvigil.step()
