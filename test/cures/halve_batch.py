# gpu: 1024
# ways: halve checkpointing
"""A cell runs again and again, so nothing tells how much of the pass was left."""

import torch
from _advice import WAY, advised
from torch.utils.checkpoint import checkpoint_sequential


class Recurrent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = torch.nn.Linear(512, 512)

    def turn(self, x):
        return self.cell(x).tanh()

    def forward(self, x, segments):
        if segments > 1:
            return checkpoint_sequential([self.turn] * 36, segments, x, use_reentrant=False)
        for _ in range(36):
            x = self.turn(x)
        return x


torch.set_default_device("cuda")
model = Recurrent()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
x = torch.ones(8192 if WAY == "halve" and advised("halve the batch") else 16384, 512)
for _ in range(3):
    model(x, 6 if WAY == "checkpointing" and advised("activation checkpointing") else 1).sum().backward()
    optimizer.step()
