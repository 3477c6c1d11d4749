# /// script
# dependencies = ["torch==2.16.0", "numpy==2.4.6"]
# ///
"""One optimizer stepped once for each parameter group, as DeepSpeed's ZeRO does."""

import torch

model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD([{"params": [model.weight]}, {"params": [model.bias]}], 0.01)
for _ in range(100):
    model(torch.randn(2, 4)).sum().backward()
    groups = optimizer.param_groups
    for group in groups:
        optimizer.param_groups = [group]
        optimizer.step()
    optimizer.param_groups = groups
