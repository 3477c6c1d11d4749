"""Prints the median seconds of a small transformer's training step."""

import os
import statistics
import time

import torch

if "LD_PRELOAD" in os.environ:
    import memvigil  # noqa: F401 - for its step hook

model = torch.nn.Sequential(
    *[torch.nn.TransformerEncoderLayer(512, 8, batch_first=True) for _ in range(6)]
).cuda()
optimizer = torch.optim.AdamW(model.parameters())
batch = torch.randn(16, 128, 512, device="cuda")
times = []
for _ in range(250):
    start = time.perf_counter()
    model(batch).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    torch.cuda.synchronize()
    times.append(time.perf_counter() - start)
print(statistics.median(times[100:]))
