"""Healthy: a ranking metric stores every prediction of an epoch, and is reset at its end. The job stops
late in its fourth epoch, on the way up.

Source: https://github.com/Lightning-AI/torchmetrics/issues/1461
"""

import time

import torch

torch.set_num_threads(1)
model = torch.nn.Linear(16, 1000)
opt = torch.optim.SGD(model.parameters(), lr=0.01)
predictions = []

for step in range(1, 391):
    scores = model(torch.randn(256, 16))
    opt.zero_grad()
    scores.square().mean().backward()
    opt.step()
    predictions.append(scores.detach().sigmoid())
    if step % 100 == 0:
        print("mean score", torch.cat(predictions).mean().item())
        predictions.clear()
    time.sleep(0.015)
