# flags: --stall-after 3
# cured flags: --stall-after 20
# env: GLOO_SOCKET_IFNAME=lo
# hangs: yes
"""One rank has no predictions to gather."""

import torch
import torch.distributed as dist
from _advice import advised
from _ranks import run_ranks


def train(rank, update):
    for step in range(30):
        update(torch.randn(16, 8))
        predictions = torch.ones(0 if rank == 1 and step == 20 else 4)
        if advised("pad it"):
            predictions = torch.nn.functional.pad(predictions, (0, 4 - len(predictions)))
        dist.all_reduce(predictions)


run_ranks(train)
