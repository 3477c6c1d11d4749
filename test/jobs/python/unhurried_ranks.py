"""Two healthy ranks. Rank 1 waits while rank 0 comes late, evaluates, trains on alone and saves."""

import os
import sys
import time

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

SPELL = 4


def score(model):
    end = time.monotonic() + SPELL
    while time.monotonic() < end:
        model(torch.randn(16, 8))
        time.sleep(0.05)


def update(model, optimizer, batch):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()


def train(rank, model, optimizer):
    dist.init_process_group("gloo", init_method=f"file://{sys.argv[1]}", rank=rank, world_size=2)
    loader = DataLoader(torch.randn(160, 8), batch_size=16, num_workers=1, persistent_workers=True)
    for epoch in range(2):
        for batch in loader:
            dist.all_reduce(torch.ones(1))
            update(model, optimizer, batch)
        if rank == 0 and epoch == 0:
            score(model)
        dist.barrier()
    for _ in range(SPELL * 10 if rank == 0 else 0):
        update(model, optimizer, torch.randn(16, 8))
        time.sleep(0.1)
    dist.barrier()
    if rank == 0:
        score(model)
    dist.barrier()
    time.sleep(SPELL)


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.set_num_threads(1)
model = torch.nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
child = os.fork()
if child != 0:
    score(model)
train(0 if child else 1, model, optimizer)
if child == 0:
    os._exit(0)
sys.exit(os.waitpid(child, 0)[1])
