# /// script
# dependencies = ["torch==2.16.0", "numpy==2.4.6"]
# ///
"""Under torchrun, rank 1 dies in step 31, by `kill` or `segv`. Rank 0 is only its victim. `cancel`: nobody dies; the job is cancelled."""

import ctypes
import os
import signal
import sys
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(128, 128))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(2000):
    if step == 30 and dist.get_rank() == 1:
        if sys.argv[1] == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if sys.argv[1] == "segv":
            ctypes.string_at(0)
        if sys.argv[1] == "cancel":
            os.kill(os.getppid(), signal.SIGTERM)  # our own torchrun, as scancel or kubectl delete would
    if step == 30 and dist.get_rank() == 0:
        time.sleep(5)  # NCCL's ranks do not notice either
    model(torch.randn(8, 128)).mean().backward()
    optimizer.step()
    time.sleep(0.03)
