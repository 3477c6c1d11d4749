"""Batches from a DataLoader worker live in shared memory. Keeping them for later
inspection pins one segment and one descriptor per step (about 330 MB of /dev/shm)."""

import shutil
import time

import torch
from torch.utils.data import DataLoader, Dataset

torch.set_num_threads(1)
SIDE = 128 if shutil.disk_usage("/dev/shm").free > 2**30 else 40


class Frames(Dataset):
    def __len__(self):
        return 220 * 8

    def __getitem__(self, index):
        return torch.rand(3, SIDE, SIDE)


model = torch.nn.Linear(3, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.01)
loader = DataLoader(Frames(), batch_size=8, num_workers=1, multiprocessing_context="fork")
seen = []
for batch in loader:  # BLAME
    opt.zero_grad()
    model(batch.mean((2, 3))).square().mean().backward()
    opt.step()
    seen.append(batch)
    time.sleep(0.04)
