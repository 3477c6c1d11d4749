"""Healthy: the dataset keeps each sample that it has decoded. Samples are drawn with replacement, so
growth slows by degrees as the cache fills, and never quite stops.

Source: https://github.com/dvornikita/fewshot_ensemble/issues/4
"""

import time

import torch
from torch.utils.data import DataLoader, Dataset, RandomSampler


class Memoized(Dataset):
    def __init__(self):
        self.decoded = {}

    def __len__(self):
        return 2500

    def __getitem__(self, index):
        if index not in self.decoded:
            self.decoded[index] = torch.rand(3, 84, 84)
        return self.decoded[index]


torch.manual_seed(0)
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 84 * 84, 1))
opt = torch.optim.SGD(model.parameters(), lr=1e-5)
images = Memoized()
episodes = RandomSampler(images, replacement=True, num_samples=400 * 32)

for batch in DataLoader(images, batch_size=32, sampler=episodes):
    opt.zero_grad()
    model(batch).square().mean().backward()
    opt.step()
    time.sleep(0.015)
