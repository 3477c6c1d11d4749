"""A background thread holds the index lock at the moment the DataLoader forks. The worker
inherits it locked, with no thread to release it, and the job hangs at step 0."""

import multiprocessing
import os
import signal
import threading

import torch
from torch.utils.data import DataLoader, Dataset


def give_up(*_):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for child in multiprocessing.active_children():
        child.kill()
        child.join()
    os._exit(124)


def refresh_index():
    with index_lock:
        refreshing.set()
        forked.wait()


class Indexed(Dataset):
    def __len__(self):
        return 64

    def __getitem__(self, index):
        with index_lock:  # BLAME
            return torch.randn(8)


signal.signal(signal.SIGALRM, give_up)
signal.alarm(23)
torch.set_num_threads(1)
index_lock, refreshing, forked = threading.Lock(), threading.Event(), threading.Event()
model = torch.nn.Linear(8, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.01)
threading.Thread(target=refresh_index, daemon=True).start()
refreshing.wait()
batches = iter(DataLoader(Indexed(), batch_size=8, num_workers=1, multiprocessing_context="fork"))
forked.set()
for batch in batches:  # BLAME
    opt.zero_grad()
    model(batch).square().mean().backward()
    opt.step()
