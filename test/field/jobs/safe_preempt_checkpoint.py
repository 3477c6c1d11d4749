# /// script
# dependencies = ["torch==2.16.0", "numpy==2.4.6"]
# ///
"""A signal handler saves a DTensor model, as on Slurm's preemption notice. The job has a leak.

The signal comes every 15 ms instead of once, so that one of them surely falls into the holder search.
"""

import faulthandler
import io
import signal
import sys
import time

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import distribute_module

faulthandler.enable()
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
sharded = distribute_module(torch.nn.Linear(8, 8), init_device_mesh("cpu", (1,)))
truth = {name: value.full_tensor().clone() for name, value in sharded.state_dict().items()}
saved, failures = [], []


def save_checkpoint(_signal, _frame):
    try:
        file = io.BytesIO()
        torch.save({name: value.full_tensor() for name, value in sharded.state_dict().items()}, file)
        saved.append(file.getvalue())
    except Exception as error:
        failures.append(repr(error)[:150])
    signal.setitimer(signal.ITIMER_REAL, 0.015)


model = torch.nn.Linear(64, 64)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
dataset = [[torch.zeros(4) for _ in range(100)] for _ in range(100)]
kept = []
signal.signal(signal.SIGALRM, save_checkpoint)
signal.setitimer(signal.ITIMER_REAL, 0.015)
for step in range(150):
    model(torch.ones(8, 64)).sum().backward()
    optimizer.step()
    kept.append(torch.ones(1 << 18))  # BLAME
    time.sleep(0.01)
signal.signal(signal.SIGALRM, signal.SIG_IGN)
loaded = [torch.load(io.BytesIO(data)) for data in saved]
wrong = sum(any(not torch.equal(one[name], truth[name]) for name in truth) for one in loaded)
print(len(saved), "saved,", wrong, "wrong,", len(failures), "failed", set(failures))
dist.destroy_process_group()
sys.exit(bool(wrong or failures))
