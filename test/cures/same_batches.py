# flags: --stall-after 3
# cured flags: --stall-after 20
# env: GLOO_SOCKET_IFNAME=lo
# hangs: yes
"""Rank 1 gets one batch fewer than rank 0, and goes on to the last broadcast alone."""

import torch
import torch.distributed as dist
from _advice import advised
from _ranks import run_ranks


def train(rank, update):
    for batch in torch.randn(60 if advised("as many batches") else 61, 16, 8)[rank::2]:
        update(batch)
    dist.broadcast(torch.ones(8), 0)


run_ranks(train)
