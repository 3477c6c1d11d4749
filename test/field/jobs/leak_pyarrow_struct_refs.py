# /// script
# requires-python = "==3.11.*"
# dependencies = ["pyarrow==15.0.2", "numpy==1.26.4"]
# ///
"""https://github.com/apache/arrow/issues/41172

Cause: pyarrow's converter for dicts keeps a reference to the first record's items, so those strings are never freed.
Verdict: a leak that no variable holds. The strings are made on one line and lost by the conversion.
Control: pyarrow==16.1.0.
"""

import time

import pyarrow as pa


def fetch(shard):
    return [{"id": row, "text": f"{shard}/{row} " * 60_000} for row in range(4)]  # BLAME


end, shard, rows = time.monotonic() + 18, 0, 0
while time.monotonic() < end:
    records = fetch(shard)
    column = pa.array(records)  # BLAME
    rows += len(column)
    shard += 1
    time.sleep(0.02)
print(shard, "shards")
