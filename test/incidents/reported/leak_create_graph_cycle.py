"""A gradient penalty calls backward(create_graph=True) on a fresh input. The input, its grad and the
grad's graph form a cycle in C++, which no Python object holds and no collector sees.

Source: https://github.com/pytorch/pytorch/issues/7343
"""

import time

import torch
from torch import nn

torch.set_num_threads(1)
critic = nn.Sequential(nn.Linear(512, 512), nn.Tanh(), nn.Linear(512, 1))
opt = torch.optim.SGD(critic.parameters(), lr=1e-3)

for step in range(250):
    x = torch.randn(64, 512, requires_grad=True)  # BLAME
    score = critic(x).sum()  # BLAME
    score.backward(create_graph=True)  # BLAME
    penalty = (x.grad.norm(dim=1) - 1).square().mean()
    opt.zero_grad()
    penalty.backward(retain_graph=True)  # BLAME
    opt.step()
    time.sleep(0.02)
