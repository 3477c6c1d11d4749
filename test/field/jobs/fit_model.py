# /// script
# dependencies = ["torch==2.16.0", "numpy==2.4.6"]
# ///
"""No leak. `adam`: 384 MiB each of weights and gradients, and 768 of state. `batch N`: activations; 14 fits in 1400M."""

import sys

import torch
from torch import nn

if sys.argv[1] == "adam":
    model, x = nn.Sequential(*[nn.Linear(2048, 2048) for _ in range(24)]), torch.randn(8, 2048)
else:
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(128, 4, 1024, batch_first=True), 12)
    x = torch.randn(int(sys.argv[2]), 128, 128)
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(3):
    model(x).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
