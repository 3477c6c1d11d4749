# /// script
# dependencies = ["torch==2.16.0", "numpy==2.4.6"]
# ///
"""A driver calls a trainer and a generator in turn, as reinforcement learning does. The generator hangs in round 30."""

import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor

state = {}


def update():
    import torch

    if not state:
        state["model"] = torch.nn.Linear(4, 4)
        state["optimizer"] = torch.optim.SGD(state["model"].parameters(), lr=0.1)
    state["model"](torch.ones(4)).sum().backward()
    state["optimizer"].step()


def generate(round_):
    if round_ == 30:
        threading.Event().wait()
    time.sleep(0.1)


if __name__ == "__main__":
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as trainer, ProcessPoolExecutor(1, spawn) as generator:
        for round_ in range(60):
            generator.submit(generate, round_).result()
            trainer.submit(update).result()
