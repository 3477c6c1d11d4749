# /// script
# requires-python = "==3.9.*"
# dependencies = ["pandas==1.3.3", "numpy==1.22.4"]
# ///
"""https://github.com/pandas-dev/pandas/issues/43877

Cause: pandas' C JSON encoder keeps a reference to the arrays that it reads; here, those of the index.
Verdict: a leak inside `to_json`, that no variable holds.
Control: pandas==1.4.1.
"""

import time

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
end, rounds = time.monotonic() + 18, 0
while time.monotonic() < end:
    scores = rng.integers(10, size=100_000)
    table = pd.DataFrame({"score": scores})
    table.to_json("scores.json")  # BLAME
    rounds += 1
    time.sleep(0.02)
print(rounds, "rounds")
