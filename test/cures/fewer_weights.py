# gpu: 1024
"""The weights take more than half of the GPU, so not all can have a gradient."""

import torch
from _advice import advised

torch.set_default_device("cuda")
torch.set_default_dtype(torch.bfloat16)
model = torch.nn.Sequential(*[torch.nn.Linear(2048, 2048) for _ in range(80)])
if advised("fewer weights"):
    model[:-2].requires_grad_(False)
optimizer = torch.optim.SGD([weight for weight in model.parameters() if weight.requires_grad], lr=0.1)
for _ in range(3):
    model(torch.ones(8, 2048)).sum().backward()
    optimizer.step()
