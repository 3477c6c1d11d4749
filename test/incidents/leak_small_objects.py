"""One small dict is logged per sample and the log is never flushed. No single
allocation is larger than a few hundred bytes, apart from the list itself."""

import time

import torch

torch.set_num_threads(1)
model = torch.nn.Linear(8, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.01)
records = []

for step in range(250):
    x = torch.randn(5000, 8)
    errors = (model(x)[:, 0] - x.sum(1)).square()
    opt.zero_grad()
    errors.mean().backward()
    opt.step()
    for row, error in enumerate(errors.tolist()):  # BLAME
        records.append({"step": step, "sample": f"train/{step}/{row}", "error": error})  # BLAME
    time.sleep(0.033)
print(len(records), "records")
