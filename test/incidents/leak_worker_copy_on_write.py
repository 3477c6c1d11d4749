"""Forked workers read a big list of Python strings. Reference counting dirties each
page they touch, so memory grows although nothing new is allocated."""

import time

import torch
from torch.utils.data import DataLoader, Dataset

torch.set_num_threads(1)


class Captions(Dataset):
    def __init__(self):
        self.rows = [f"{i:08d}" * 500 for i in range(48_000)]  # BLAME

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        text = self.rows[index]  # BLAME
        return torch.tensor([float(c) for c in text[:8]])


model = torch.nn.Linear(8, 1)
opt = torch.optim.Adam(model.parameters())
loader = DataLoader(
    Captions(),
    batch_size=384,
    shuffle=True,
    num_workers=3,
    persistent_workers=True,
    multiprocessing_context="fork",
)
for epoch in range(2):
    for batch in loader:
        opt.zero_grad()
        model(batch).square().mean().backward()
        opt.step()
        time.sleep(0.035)
