"""Two ranks on Gloo, each with a model that it updates."""

import multiprocessing
import os
import sys

import torch
import torch.distributed as dist


def run_ranks(train):
    def run(rank):
        dist.init_process_group("gloo", init_method=f"file://{os.getcwd()}/meeting", rank=rank, world_size=2)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        train(rank, lambda batch: (model(batch).square().mean().backward(), optimizer.step()))
        dist.destroy_process_group()

    ranks = [multiprocessing.get_context("fork").Process(target=run, args=(rank,)) for rank in range(2)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    sys.exit(any(process.exitcode for process in ranks))
