# flags: --leak-min 8M
"""A forked child reads a list of strings, and so copies its pages."""

import os
import time

import numpy as np
from _advice import advised
from _leaking import steps

captions = [f"{index:08d}" * 500 for index in range(20_000)]
captions = np.array(captions, bytes) if advised("NumPy") else captions
if os.fork() == 0:
    for step in steps(most=300):
        sum(map(len, captions[64 * step : 64 * step + 64]))
        time.sleep(0.02)
else:
    assert os.wait()[1] == 0
