# /// script
# dependencies = ["torch==2.16.0", "numpy==2.4.6"]
# ///
"""A short trial of `running_loss += loss`. Graph nodes pile up over many lines, about 25 MiB in all."""

import time

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.mix, self.out = nn.LayerNorm(16), nn.Linear(16, 48), nn.Linear(16, 16)
        self.up, self.down = nn.Linear(16, 64), nn.Linear(64, 16)

    def forward(self, x):
        q, k, v = self.mix(self.norm(x)).chunk(3, dim=-1)
        scores = q @ k.transpose(1, 2)
        mixed = scores.softmax(-1) @ v
        x = x + self.out(mixed)
        wide = self.up(x).relu()
        return x + self.down(wide)


model = nn.Sequential(Block(), Block(), Block())
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
running_loss = 0.0
for step in range(500):
    loss = model(torch.randn(4, 8, 16)).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    running_loss += loss
    time.sleep(0.02)
