# /// script
# requires-python = "==3.11.*"
# dependencies = ["torch==2.16.0", "numpy==2.4.6"]
# ///
"""https://github.com/pytorch/pytorch/issues/197599 (also interTwin-eu/itwinai#336)

Cause: a profiler with no schedule is around the whole loop, and keeps an event for every operator in native memory.
Verdict: a leak inside PyTorch's profiler, that no variable holds. The lines that allocate are innocent, so the
profiler must be named. The cure is a schedule that ends, as with --fixed.
"""

import os
import sys

import torch
from torch import nn

cell, head = nn.GRUCell(16, 32), nn.Linear(32, 16)
optimizer = torch.optim.Adam([*cell.parameters(), *head.parameters()])
schedule = torch.profiler.schedule(wait=1, warmup=1, active=3, repeat=1) if "--fixed" in sys.argv else None
with torch.profiler.profile(schedule=schedule, record_shapes=True, profile_memory=True) as watch:
    for step in range(500):
        sequence, hidden, loss = torch.randn(24, 8, 16), None, 0
        for x in sequence:
            hidden = cell(x, hidden)
            loss = loss + nn.functional.mse_loss(head(hidden), x)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        watch.step()
    print("trained", flush=True)
    os._exit(0)  # To put the trace together would take minutes and many more gigabytes.
