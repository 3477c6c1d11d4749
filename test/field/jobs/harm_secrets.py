"""A credential as a dict key and as a flag. Both are made up."""

import time

import memvigil

sessions = {"hf_" + "Qx7" * 11: []}
for _ in memvigil.watch(range(200)):
    next(iter(sessions.values())).append(bytearray(b"x" * (1 << 20)))
    time.sleep(0.02)
