"""Pairs of ids are folded into one number to be counted, and bincount asks for a bin for every number
up to the largest. NumPy asks with calloc, in a job with no steps.

Source: https://github.com/rleiva/mnplib/issues/21
"""

# BYTES: 64000032000008
import numpy as np

users, items = np.random.default_rng(0).integers(2_000_000, size=(2, 10_000))
users[0] = items[0] = 2_000_000
pairs = (users + items) * (users + items + 1) // 2 + items
counts = np.bincount(pairs)  # BLAME
print(counts.max())
