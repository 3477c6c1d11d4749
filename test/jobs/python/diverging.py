"""Ranks on Gloo that hang, each scenario by its name. A comment with that name marks the line to blame.

usage: diverging.py NAME [RANKS [TIMEOUT]]. Without a launcher the ranks are forked, which spares their imports.
"""

import ctypes
import datetime
import os
import sys
import threading
import time

import torch
import torch.distributed as dist
import torch.distributed.fsdp
from torch import nn

NAME = sys.argv[1]
WORLD = int(sys.argv[2]) if len(sys.argv) > 2 else 2
TIMEOUT = datetime.timedelta(seconds=float(sys.argv[3]) if len(sys.argv) > 3 else 600)
ODD = WORLD - 1


def update(model, optimizer, *inputs):
    model(torch.ones(2, 4), *inputs).sum().backward()  # leaves_early, both_receive
    optimizer.step()
    time.sleep(0.01)


def replicated():
    model = nn.parallel.DistributedDataParallel(nn.Linear(4, 4))
    return model, torch.optim.SGD(model.parameters(), lr=0.1)


def skipped_call(rank):
    model, optimizer = replicated()
    for step in range(40):
        if rank != ODD or step != 20:
            dist.broadcast(torch.ones(8), 0, async_op=True)  # skipped_call
        dist.all_reduce(torch.ones(16))
        update(model, optimizer)


def another_order(rank):
    model, optimizer = replicated()
    calls = [
        lambda: dist.all_reduce(torch.ones(3)),  # another_order
        lambda: dist.broadcast(torch.ones(5), 0),  # another_order
    ]
    for step in range(40):
        for call in reversed(calls) if rank == ODD and step == 20 else calls:
            call()
        update(model, optimizer)


def another_size(rank):
    model, optimizer = replicated()
    for step in range(40):
        tokens = torch.ones(0 if rank == ODD and step == 20 else 7, dtype=torch.int64)
        dist.all_reduce(tokens)  # another_size
        update(model, optimizer)


def uneven_batches(rank):
    model, optimizer = replicated()
    for _ in range(20 if rank == ODD else 21):
        update(model, optimizer)
    dist.barrier()  # uneven_batches


def leaves_early(rank):
    model, optimizer = replicated()
    for _ in range(20 if rank == ODD else 21):
        update(model, optimizer)


def skips_a_batch(rank):
    model, optimizer = replicated()
    for step in range(40):
        if rank == ODD and step == 15:
            continue
        update(model, optimizer)
        if step % 10 == 9:
            dist.broadcast(torch.ones(2), 0)  # skips_a_batch


def meets_another_line(rank):
    model, optimizer = replicated()
    for step in range(40):
        if rank != ODD or step != 20:
            dist.all_reduce(torch.ones(1))  # meets_another_line
        dist.all_reduce(torch.ones(1))
        dist.barrier()
        update(model, optimizer)


def two_groups(rank):
    model, optimizer = replicated()
    groups = [dist.new_group(timeout=TIMEOUT), dist.new_group(timeout=TIMEOUT)]
    for step in range(40):
        for group in groups[::-1] if rank == ODD and step == 20 else groups:
            dist.all_reduce(torch.ones(1), group=group)  # two_groups
        update(model, optimizer)


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.expert = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, batch, is_routed):
        hidden = self.first(batch)
        if is_routed:
            hidden = self.expert(hidden)  # sharded_branch
        return hidden


def sharded_branch(rank):
    model = Experts()
    mesh = dist.device_mesh.init_device_mesh("cpu", (WORLD,))
    for part in (model.first, model.expert, model):
        torch.distributed.fsdp.fully_shard(part, mesh=mesh)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(40):
        update(model, optimizer, rank != ODD or step != 20)


def stuck_alone(rank):
    model, optimizer = replicated()
    for step in range(40):
        if rank == ODD and step == 20:
            threading.Event().wait()  # stuck_alone
        dist.all_reduce(torch.ones(1))
        update(model, optimizer)


def holds_the_gil(rank):
    model, optimizer = replicated()
    for step in range(40):
        if rank == ODD and step == 20:
            ctypes.PyDLL(None).pause()  # holds_the_gil
        dist.all_reduce(torch.ones(1))
        update(model, optimizer)


def raises(rank):
    model, optimizer = replicated()
    try:
        for step in range(40):
            if rank == ODD and step == 20:
                raise KeyError(step)
            update(model, optimizer)
    finally:
        dist.barrier()  # raises


def arms_of_one_test(rank):
    model, optimizer = replicated()
    for step in range(40):
        for name in ["mean", "best"][:: -1 if rank == ODD and step == 20 else 1]:
            if name == "mean":
                dist.all_reduce(torch.ones(3))  # arms_of_one_test
            else:
                dist.broadcast(torch.ones(5), 0)  # arms_of_one_test
        update(model, optimizer)


def one_is_behind(rank):
    model, optimizer = replicated()
    for step in range(40):
        if step == 20 and rank == 0:
            threading.Event().wait()
        if step == 20 and rank == ODD:
            dist.barrier()  # one_is_behind
        dist.all_reduce(torch.ones(2))
        update(model, optimizer)


def both_receive(rank):
    model, optimizer = replicated()
    for step in range(40):
        if rank == ODD:
            dist.recv(torch.ones(2), 0)  # both_receive
        elif step < 20:
            dist.send(torch.ones(2), ODD)
        update(model, optimizer)


def worker_dies(rank):
    model, optimizer = replicated()
    for step in range(40):
        if rank == ODD and step == 20:
            if not os.fork():
                os.kill(os.getpid(), 9)
            os.read(os.pipe()[0], 1)  # worker_dies
        dist.all_reduce(torch.ones(1))
        update(model, optimizer)


def run_rank(rank):
    meeting = f"file://{os.getcwd()}/meeting"
    dist.init_process_group("gloo", init_method=meeting, rank=rank, world_size=WORLD, timeout=TIMEOUT)
    globals()[NAME](rank)


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.set_num_threads(1)
torch.optim.SGD(nn.Linear(1, 1).parameters())  # its imports are then shared too
if "RANK" in os.environ:
    sys.exit(run_rank(int(os.environ["RANK"])))
children = []
for rank in range(WORLD):
    if not (child := os.fork()):
        run_rank(rank)
        sys.exit(0)
    children.append(child)
statuses = [os.waitpid(child, 0)[1] for child in children]
sys.exit(any(statuses))
