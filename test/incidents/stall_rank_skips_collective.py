"""Rank 1 gets one batch fewer than rank 0. It skips the last all_reduce and waits for
the final checkpoint, while rank 0 waits in the collective for rank 1."""

import multiprocessing
import os
import sys
import tempfile
import time

import torch
import torch.distributed as dist


def train(rank, rendezvous, checkpoint_written):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{rendezvous}", rank=rank, world_size=2)
    model = torch.nn.Linear(8, 1)
    opt = torch.optim.SGD(model.parameters(), lr=0.01)
    for batch in torch.randn(61, 16, 8)[rank::2]:
        opt.zero_grad()
        model(batch).square().mean().backward()
        for parameter in model.parameters():
            dist.all_reduce(parameter.grad)  # BLAME
        opt.step()
        time.sleep(0.04)
    if rank == 0:
        checkpoint_written.set()
    checkpoint_written.wait()  # BLAME


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
context = multiprocessing.get_context("fork")
with tempfile.TemporaryDirectory() as folder:
    shared = (os.path.join(folder, "rendezvous"), context.Event())
    ranks = [context.Process(target=train, args=(rank, *shared)) for rank in range(2)]
    for process in ranks:
        process.start()
    ranks[0].join(23)
    hung = ranks[0].is_alive()
    for process in ranks:
        process.kill()
        process.join()
sys.exit(124 if hung else 1)
