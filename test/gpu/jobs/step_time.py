"""Prints the median seconds of a small transformer's training step."""

import statistics
import sys
import time

import torch

if "history" in sys.argv:
    torch.cuda.memory._record_memory_history(max_entries=100_000)

model = torch.nn.Sequential(
    *[torch.nn.TransformerEncoderLayer(512, 8, batch_first=True) for _ in range(6)]
).cuda()
optimizer = torch.optim.AdamW(model.parameters())
batch = torch.randn(16, 128, 512, device="cuda")
times = []
for _ in range(400):
    start = time.perf_counter()
    model(batch).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    torch.cuda.synchronize()
    times.append(time.perf_counter() - start)
print(statistics.median(times[150:]))
