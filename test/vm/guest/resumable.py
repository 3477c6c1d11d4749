"""Leaks 1 MiB a step for 220 steps. On SIGUSR1 it saves its place and asks to be requeued."""

import signal
import sys
import time
from pathlib import Path

import memvigil

checkpoint, asked, kept = Path("/tmp/checkpoint"), [], []
signal.signal(signal.SIGUSR1, lambda *_: asked.append(True))
first = int(checkpoint.read_text()) if checkpoint.exists() else 0
print("from step", first, flush=True)
for step in range(first, 220):
    if asked:
        checkpoint.write_text(str(step))
        sys.exit(75)
    kept.append(b"x" * (1 << 20) + bytes(step % 2))
    time.sleep(0.05)
    memvigil.step()
print("finished")
