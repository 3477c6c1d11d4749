# /// script
# dependencies = ["torch==2.16.0", "numpy==2.4.6"]
# ///
"""A healthy job makes a dry run on fake tensors, to estimate its memory, and then trains."""

import torch
from torch._subclasses import FakeTensorMode


def train(steps):
    model = torch.nn.Linear(64, 64)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    for _ in range(steps):
        model(torch.ones(8, 64)).sum().backward()
        optimizer.step()


with FakeTensorMode():
    train(1)
train(200)
