# /// script
# requires-python = "==3.11.*"
# dependencies = ["pyarrow==21.0.0", "pandas==2.3.3", "numpy==2.4.6"]
# ///
"""https://github.com/apache/arrow/issues/47702

Cause: resident memory climbs with each `to_pandas()` in pyarrow 21, whose pool is a bundled mimalloc.
Verdict: growth at the conversion. Control: pyarrow==20.0.0.
"""

import time

import numpy as np
import pyarrow as pa

table = pa.table({"user": np.arange(10_000_000)})
for epoch in range(18):
    total = table.to_pandas()["user"].sum()  # BLAME
    time.sleep(0.8)
