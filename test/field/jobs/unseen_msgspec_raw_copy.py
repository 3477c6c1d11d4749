# /// script
# requires-python = "==3.11.*"
# dependencies = ["msgspec==0.18.6"]
# ///
"""https://github.com/msgspec/msgspec/pull/709

Cause: `Raw.copy()` keeps a reference to the bytes that it makes.
Verdict: a leak inside msgspec, that no variable holds. Control: msgspec==0.19.0.
"""

import os
import time

import msgspec


class Record(msgspec.Struct):
    label: int
    image: msgspec.Raw


decoder = msgspec.msgpack.Decoder(Record)
message = msgspec.msgpack.encode({"label": 1, "image": os.urandom(40_000)})
for _ in range(700):
    batch = [decoder.decode(message).image.copy() for _ in range(8)]  # BLAME
    time.sleep(0.025)
print(len(batch), "in the last batch")
