# /// script
# dependencies = ["torch==2.16.0", "numpy==2.4.6"]
# ///
"""A sweep in one process. `grow`: healthy, each model is larger than the last and is freed. `keep`: `results` keeps every trial's model."""

import sys
import time

import torch

results = []


def trial(width):
    with torch.device("cuda"):
        model = torch.nn.Sequential(*[torch.nn.Linear(width, width) for _ in range(8)])
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    for _ in range(40):
        loss = model(torch.empty(256, width, device="cuda")).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        time.sleep(0.005)
    if sys.argv[1] == "keep":
        return {"loss": loss.item(), "model": model, "optimizer": optimizer}
    return {"loss": loss.item()}


for width in range(2048, 16385, 1024) if sys.argv[1] == "grow" else [12288] * 8:
    results.append(trial(width))
