"""Two forked ranks with a sharded optimizer, which wraps another, and a distributed checkpoint."""

import os

import torch
import torch.distributed.checkpoint as checkpoint
import toy
from torch.distributed.optim import ZeroRedundancyOptimizer


def train(rank):
    store = torch.distributed.FileStore("store", 2)
    torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(toy.problem()[0])
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam)
    for batch in toy.rows(1600).split(8)[rank::2]:
        toy.update(model, optimizer, batch)
    checkpoint.async_save(model.state_dict(), checkpoint_id="shards").result()
    restored = {name: torch.zeros_like(value) for name, value in model.state_dict().items()}
    checkpoint.load(restored, checkpoint_id="shards")
    torch.save(restored, f"out/{rank}.pt")
    if rank == 0:
        print(toy.digest(model), flush=True)
    torch.distributed.destroy_process_group()


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.multiprocessing.start_processes(train, nprocs=2, start_method="fork")
