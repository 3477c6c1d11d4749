# /// script
# dependencies = ["torch==2.16.0", "numpy==2.4.6"]
# ///
"""At step 30 rank 1 skips an asynchronous broadcast. Both ranks then wait at the same, innocent line."""

import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(40):
    model(torch.ones(4)).sum().backward()
    if dist.get_rank() == 0 or step != 30:
        pending = dist.broadcast(torch.ones(8), 0, async_op=True)
    dist.all_reduce(model.weight.grad)
    optimizer.step()
    time.sleep(0.02)
