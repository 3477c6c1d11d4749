"""A server that has loaded its code forbids exec() and compile() through an audit hook (PEP 578). It has a leak."""

import sys
import time


def forbid(event, _arguments):
    if event in ("exec", "compile"):
        raise RuntimeError(f"{event} is forbidden after start-up")


sys.addaudithook(forbid)
kept, end = [], time.monotonic() + 11
while time.monotonic() < end:
    kept.append(bytearray(b"x" * (1 << 20)))  # BLAME
    time.sleep(0.04)
print("done")
