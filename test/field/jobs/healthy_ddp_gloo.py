# /// script
# requires-python = ">=3.11"
# dependencies = ["accelerate==1.16.0", "torch==2.16.0", "numpy==2.4.6"]
# ///
"""Accelerate over two Gloo ranks, with accumulation and gather_for_metrics in each epoch's evaluation."""

import os
import socket

import torch
from torch.utils.data import DataLoader, TensorDataset


def main(rank, port):
    os.environ.update(
        RANK=str(rank),
        LOCAL_RANK=str(rank),
        WORLD_SIZE="2",
        LOCAL_WORLD_SIZE="2",
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT=str(port),
    )
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
    torch.manual_seed(0)
    data = TensorDataset(torch.randn(7680, 64), torch.randint(1000, (7680,)))
    model = torch.nn.Sequential(torch.nn.Linear(64, 128), torch.nn.ReLU(), torch.nn.Linear(128, 1000))
    model, optimizer, loader = accelerator.prepare(
        model, torch.optim.AdamW(model.parameters()), DataLoader(data, 16)
    )
    steps = 0
    for _ in range(3):
        model.train()
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(torch.nn.functional.cross_entropy(model(x), y))
                optimizer.step()
                optimizer.zero_grad()
            steps += accelerator.sync_gradients
        model.eval()
        with torch.no_grad():
            torch.cat([accelerator.gather_for_metrics(model(x)) for x, _ in loader])
    accelerator.print("true steps:", steps, "(each of", accelerator.num_processes, "ranks)")
    accelerator.end_training()


if __name__ == "__main__":
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    torch.multiprocessing.spawn(main, (port,), nprocs=2)
