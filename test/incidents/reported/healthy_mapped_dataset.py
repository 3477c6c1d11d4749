"""Healthy: a memory-mapped dataset is read once through. RSS climbs in a straight line to the last
step, but the pages are the file's, and the kernel can drop them.

Source: https://github.com/apache/arrow/pull/5433
"""

import tempfile
import time

import numpy as np
import torch

STEPS, ROWS, WIDTH = 250, 256, 1024
torch.set_num_threads(1)
model = torch.nn.Linear(WIDTH, 1)
opt = torch.optim.SGD(model.parameters(), lr=1e-4)

with tempfile.TemporaryFile(dir=".") as file:
    for _ in range(STEPS):
        file.write(np.ones((ROWS, WIDTH), np.float32).tobytes())
    file.flush()
    table = np.memmap(file, np.float32, "r", shape=(STEPS, ROWS, WIDTH))
    for step in range(STEPS):
        opt.zero_grad()
        model(torch.tensor(table[step])).square().mean().backward()
        opt.step()
        time.sleep(0.02)
