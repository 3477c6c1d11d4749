"""itertools.cycle makes the loader endless, and keeps every batch for a second pass that is far off.

Source: https://github.com/pytorch/pytorch/issues/23900
"""

import itertools
import time

import torch
from torch.utils.data import DataLoader, Dataset


class Images(Dataset):
    def __len__(self):
        return 1_000_000

    def __getitem__(self, index):
        return torch.rand(3, 64, 64), index % 10


torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 64 * 64, 10))
opt = torch.optim.SGD(model.parameters(), lr=1e-3)
batches = itertools.cycle(DataLoader(Images(), batch_size=16))

for step in range(250):
    images, labels = next(batches)  # BLAME
    opt.zero_grad()
    torch.nn.functional.cross_entropy(model(images), labels).backward()
    opt.step()
    time.sleep(0.02)
