# flags: --leak-min 8M
"""The collector is off for speed, and each batch is in a cycle."""

import gc

from _advice import advised
from _leaking import block, steps

gc.disable()
for step in steps(most=2000, seconds=0.01):
    batch = [block()]
    batch.append(batch)
    if step % 8 == 0 and advised(r"gc\.collect\(\)"):
        gc.collect()
