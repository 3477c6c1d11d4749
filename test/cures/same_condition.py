# flags: --stall-after 3
# cured flags: --stall-after 20
# env: GLOO_SOCKET_IFNAME=lo
# hangs: yes
"""Only rank 0 logs, and logging needs a collective."""

import torch
import torch.distributed as dist
from _advice import advised
from _ranks import run_ranks


def train(rank, update):
    for step in range(30):
        update(torch.randn(16, 8))
        if step == 20 and (rank == 0 or advised(r"same_condition\.py:16 the same")):
            dist.broadcast(torch.ones(8), 0)


run_ranks(train)
