# /// script
# requires-python = "==3.12.*"
# dependencies = ["msgpack==1.0.7"]
# ///
"""https://github.com/msgpack/msgpack-python/issues/579

Cause: on Python 3.12, the Cython code of `Unpacker` loses a StopIteration each time that it runs out of data.
Verdict: a leak of small objects inside msgpack, that no variable holds. Control: msgpack==1.0.8.
"""

import time

import msgpack

unpacker, packet, total = msgpack.Unpacker(), msgpack.packb({"reward": 1}), 0
for _ in range(700):
    for _ in range(1000):
        unpacker.feed(packet)
        for event in unpacker:  # BLAME
            total += event["reward"]
    time.sleep(0.023)
print(total, "events")
