# /// script
# requires-python = "==3.11.*"
# dependencies = ["numpy==2.4.1"]
# ///
"""https://github.com/numpy/numpy/issues/30706

Cause: np.unique of floats loses a copy of its input in each call.
Verdict: a leak inside NumPy, that no variable holds. Control: numpy==2.4.6.
"""

import time

import numpy as np

rng = np.random.default_rng(0)
levels = 0
for _ in range(700):
    column = rng.random(40_000).round(2)
    levels += len(np.unique(column))  # BLAME
    time.sleep(0.025)
print(levels, "levels")
