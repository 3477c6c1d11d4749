"""A hand-written batch norm updates its running statistics without detaching them. backward() frees
the activations, so only the graph's small nodes pile up, over many quick steps.

Source: https://github.com/pytorch/pytorch/issues/20275
"""

import torch
from torch import nn


class Norm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.register_buffer("running_mean", torch.zeros(width))
        self.register_buffer("running_var", torch.ones(width))

    def forward(self, x):
        mean, var = x.mean(0), x.var(0)  # BLAME
        self.running_mean = 0.9 * self.running_mean + 0.1 * mean  # BLAME
        self.running_var = 0.9 * self.running_var + 0.1 * var  # BLAME
        return (x - mean) / (var + 1e-5).sqrt()  # BLAME


torch.set_num_threads(1)
model = nn.Sequential(*(layer for _ in range(4) for layer in (nn.Linear(16, 16), Norm(16), nn.ReLU())))
opt = torch.optim.SGD(model.parameters(), lr=1e-3)

for step in range(3000):
    x = torch.randn(32, 16)
    opt.zero_grad()
    (model(x) - x).square().mean().backward()  # BLAME
    opt.step()
