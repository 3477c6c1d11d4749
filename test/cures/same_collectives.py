# flags: --stall-after 3
# cured flags: --stall-after 20
# env: GLOO_SOCKET_IFNAME=lo
# hangs: yes
"""The ranks go through their metrics in different orders."""

import torch
import torch.distributed as dist
from _advice import advised
from _ranks import run_ranks


def train(rank, update):
    metrics = [lambda: dist.all_reduce(torch.ones(3)), lambda: dist.broadcast(torch.ones(5), 0)]
    for step in range(30):
        update(torch.randn(16, 8))
        is_reversed = rank == 1 and step == 20 and not advised("same order")
        for gather in metrics[::-1] if is_reversed else metrics:
            gather()


run_ranks(train)
