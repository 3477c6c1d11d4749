"""Trains from 24 forked loader workers that live for some seconds."""

import time
import warnings

import torch
import toy

warnings.filterwarnings("ignore", "This DataLoader will create")
model, optimizer = toy.problem()
for _ in range(2):
    for batch in torch.utils.data.DataLoader(toy.rows(800), batch_size=8, num_workers=24):
        toy.update(model, optimizer, batch)
        time.sleep(0.03)
print(toy.digest(model))
