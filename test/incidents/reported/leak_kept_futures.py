"""Batches are decoded on a pool's threads. The futures stay in a list, and each keeps its result.

Source: https://github.com/agronholm/pythonfutures/issues/77
"""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch


def decode(shard):
    return np.random.default_rng(shard).random((256, 1024), np.float32)  # BLAME


def train(pool, steps):
    model = torch.nn.Linear(1024, 1)
    opt = torch.optim.SGD(model.parameters(), lr=1e-4)
    futures = [pool.submit(decode, shard) for shard in range(4)]
    for step in range(steps):
        futures.append(pool.submit(decode, len(futures)))
        x = torch.from_numpy(futures[step].result())
        opt.zero_grad()
        model(x).square().mean().backward()
        opt.step()
        time.sleep(0.02)


torch.set_num_threads(1)
with ThreadPoolExecutor(2) as pool:
    train(pool, 250)
