# gpu: 2000
# ways: backward halve
"""Eight micro-batches add up their losses, for one backward pass."""

import torch
from _advice import WAY, advised
from _language_model import Model, tokens

model = Model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
ids = tokens(2 if WAY == "halve" and advised("halve the batch") else 4, 768)
for _ in range(3):
    if WAY == "backward" and advised(r"call backward\(\) after each"):
        for _ in range(8):
            model(ids).backward()
    else:
        sum(model(ids) for _ in range(8)).backward()
    optimizer.step()
