# flags: --leak-min 16M
"""The profiler is around the whole loop."""

import os

import memvigil
import torch
from _advice import advised
from _leaking import steps

schedule = (
    torch.profiler.schedule(wait=0, warmup=1, active=2, repeat=1) if advised("a schedule that ends") else None
)
x = torch.ones(4)
with torch.profiler.profile(schedule=schedule) as profiler:
    for _ in steps():
        for _ in range(500):
            x.add(1)
        profiler.step()
    memvigil.flush()
    os._exit(0)  # the trace would take long to put together
