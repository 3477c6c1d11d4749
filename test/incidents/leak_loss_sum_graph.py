"""The validation loss is summed as a tensor without no_grad() or item(), so the sum
keeps the graph and saved activations of every step alive."""

import time

import torch
from torch import nn

torch.set_num_threads(1)
model = nn.Sequential(nn.Linear(32, 1024), nn.ReLU(), nn.Linear(1024, 1))
opt = torch.optim.SGD(model.parameters(), lr=1e-3)
held_out = torch.randn(288, 32)
val_total = 0.0

for step in range(250):
    x = torch.randn(128, 32)
    opt.zero_grad()
    (model(x) - x[:, :1]).square().mean().backward()
    opt.step()
    prediction = model(held_out)  # BLAME
    val_total += (prediction - held_out[:, :1]).square().mean()
    time.sleep(0.03)
print("mean validation loss", val_total.item() / 250)
