"""A method is cached with lru_cache, whose keys keep every recording that was ever opened.

Source: https://github.com/AllenInstitute/ipfx/issues/495
"""

import functools
import time

import numpy as np
import torch


class Recording:
    def __init__(self, seed):
        self.notebook = np.random.default_rng(seed).random((400, 256))  # BLAME

    @functools.lru_cache(maxsize=None)  # noqa: B019, UP033
    def series(self, sweep):
        return self.notebook[sweep].astype(np.float32)


torch.set_num_threads(1)
model = torch.nn.Linear(256, 1)
opt = torch.optim.SGD(model.parameters(), lr=1e-3)

for step in range(250):
    recording = Recording(step)
    x = torch.from_numpy(np.stack([recording.series(sweep) for sweep in range(4)]))
    opt.zero_grad()
    model(x).square().mean().backward()
    opt.step()
    time.sleep(0.025)
