# gpu: 1024
# ways: batch checkpointing
"""A critic's update does not fit. It trains, whatever its phase is called."""

import memvigil
import torch
from _advice import WAY, advised
from torch.utils.checkpoint import checkpoint_sequential

torch.set_default_device("cuda")
critic = torch.nn.Sequential(
    *[torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.Tanh()) for _ in range(36)]
)
optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)
x = torch.ones(int(advised(r"a batch of (\d+)")) if WAY == "batch" else 16384, 512)
recomputes = WAY == "checkpointing" and advised("activation checkpointing")
for _ in range(3):
    with memvigil.phase("value_update"):
        (
            checkpoint_sequential(critic, 6, x, use_reentrant=False) if recomputes else critic(x)
        ).sum().backward()
        optimizer.step()
