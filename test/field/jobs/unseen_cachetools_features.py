# /// script
# requires-python = "==3.11.*"
# dependencies = ["cachetools==8.0.5", "torch==2.16.0", "numpy==2.4.6"]
# ///
"""Healthy: decoded clips are kept in an LRU cache of 600. The run ends before it is full, and all 150 MiB would fit."""

import random
import time

import cachetools
import torch


@cachetools.cached(cachetools.LRUCache(maxsize=600))
def spectrogram(clip):
    return torch.full((256, 256), clip / 5000)


random.seed(0)
model = torch.nn.Linear(256, 1)
optimizer = torch.optim.Adam(model.parameters())
for step in range(1, 451):
    optimizer.zero_grad()
    model(spectrogram(random.randrange(5000))).square().mean().backward()
    optimizer.step()
    time.sleep(0.025)
print("true steps:", step)
