"""Healthy: automatic garbage collection is off to keep step times even, and runs by hand
every 50 steps. Cyclic garbage piles up in between and is always released."""

import gc
import time

import torch

torch.set_num_threads(1)


class Batch:
    def __init__(self):
        self.audio = torch.rand(32, 24_000)
        self.transforms = [self.crop]  # a bound method: forms a reference cycle

    def crop(self):
        return self.audio[:, :64]


model = torch.nn.Linear(64, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.01)
gc.disable()
for step in range(1, 301):
    batch = Batch()
    opt.zero_grad()
    model(batch.crop()).square().mean().backward()
    opt.step()
    if step % 50 == 0:
        gc.collect()
    time.sleep(0.025)
