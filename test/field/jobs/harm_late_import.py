"""Beside this job lies an unrelated `inspect.py`, which the job never imports."""

import time

kept = []
for _ in range(900):
    kept.append(b"x" * 400_000 + bytes(len(kept) % 2))
    time.sleep(0.015)
