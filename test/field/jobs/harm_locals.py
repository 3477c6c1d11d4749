# /// script
# dependencies = ["torch==2.16.0", "numpy==2.4.6"]
# ///
"""`hparams = locals()` must not change under the job's feet. Before 3.13, reading f_locals refills it."""

import json
import time

import torch


def main(lr=0.1, steps=200):
    hparams = locals()
    model = torch.nn.Linear(8, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=lr)
    replay = []
    for _ in range(steps):
        model(torch.ones(8)).sum().backward()
        optimizer.step()
        replay.append(torch.ones(256 * 1024))
        time.sleep(0.02)
    assert json.dumps(hparams) == '{"lr": 0.1, "steps": 200}'


main()
