"""Healthy: clips of many lengths go through a convolution, and oneDNN caches a primitive for each shape.
Its caches are bounded, so memory climbs at first and then holds.

Source: https://github.com/pytorch/pytorch/issues/98688
"""

import random

import torch

random.seed(0)
torch.set_num_threads(1)
model = torch.nn.Conv1d(16, 16, 5)
opt = torch.optim.SGD(model.parameters(), lr=1e-3)

for step in range(2000):
    clips = torch.randn(4, 16, random.randrange(400, 4000))
    opt.zero_grad()
    model(clips).square().mean().backward()
    opt.step()
