# gpu: 2048
# ways: fused bfloat16
"""Weights, gradients and Adam's state fit. A fifth copy, for the update of all weights at once, does not."""

import torch
from _advice import WAY, advised

torch.set_default_device("cuda")
if WAY == "bfloat16" and advised("weights in bfloat16"):
    torch.set_default_dtype(torch.bfloat16)
model = torch.nn.Sequential(*[torch.nn.Linear(2048, 2048) for _ in range(27)])
optimizer = torch.optim.AdamW(
    model.parameters(), fused=True if WAY == "fused" and advised("fused=True") else None
)
for _ in range(3):
    model(torch.ones(8, 2048)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
